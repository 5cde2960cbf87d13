#include <iostream>

#ifdef __SSE3__
#error Target flags must not reach the tools of the build.
#endif

int main() { std::cout << "constexpr int factor = 2;\n"; }
