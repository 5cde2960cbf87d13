/* Debian compiles ruy against glibc 2.38 or newer, where strtol goes by this name. */
#include <stdlib.h>

__attribute__((visibility("hidden"))) long __isoc23_strtol(const char *text, char **end, int base) {
  return strtol(text, end, base);
}
