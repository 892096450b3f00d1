//go:build linux && cgo

// Arithmetic on the numbers that Go lacks. They may have any alignment.

#include <string.h>

#include "libmpi.h"

#define COMBINE(type, expression) \
	for (size_t i = 0; i < size; i += sizeof(type)) { \
		type x, y; \
		memcpy(&x, a + i, sizeof x); \
		memcpy(&y, b + i, sizeof y); \
		x = (expression); \
		memcpy(dst + i, &x, sizeof x); \
	}

void combine_long_doubles(int op, bool is_complex, char *dst, const char *a, const char *b, size_t size) {
	if (is_complex) {
		COMBINE(long double _Complex, op == OP_SUM ? x + y : x * y)
	} else {
		COMBINE(long double, op == OP_SUM ? x + y : op == OP_PROD ? x * y : x != x || (y == y && (x < y) == (op == OP_MIN)) ? x : y)
	}
}

int compare_long_doubles(const char *a, const char *b) {
	long double x, y;
	memcpy(&x, a, sizeof x);
	memcpy(&y, b, sizeof y);
	return (x > y) - (x < y);
}
