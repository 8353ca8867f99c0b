/* What every unit test includes: cmocka, with the headers that it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/base/error.h"

/* Runs a call that takes `&err`, and fails with its message. */
#define assert_ok(call) \
	do { \
		struct error err = { 0 }; \
		if ((call) < 0) \
			fail_msg("%s: %s", #call, err.text); \
	} while (0)

/* Runs a call that takes `&err`, which must fail and say `words`. */
#define assert_refused(call, words) \
	do { \
		struct error err = { 0 }; \
		assert_true((call) < 0); \
		if (!strstr(err.text, words)) \
			fail_msg("'%s' does not say '%s'", err.text, words); \
	} while (0)

/* A seeded generator (splitmix64), so that property tests repeat. */
static inline uint64_t random_next(uint64_t *seed)
{
	uint64_t z = *seed += UINT64_C(0x9e3779b97f4a7c15);
	z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
	return z ^ z >> 31;
}
