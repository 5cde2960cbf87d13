#include <string>

#include "tensorflow/tools/pip_package/factor.h"

#if !defined(__SSE3__) || defined(__SSSE3__)
#error The flags are not those of legacy-cpu.
#endif

int one(), two(), three(), four(), five(), six();

extern "C" int answer() { return factor * std::stoi(std::to_string(one() + two() + three() + four() + five() + six())); }
