/* Binary search. */
#pragma once

#include <stddef.h>

/*
 * How many of the indexes below `n` satisfy `condition`, an expression in the index `i`. It must
 * hold for all indexes up to some point, and for none after.
 */
#define count_leading(i, n, condition) \
	({ \
		size_t low_ = 0, high_ = (n); \
		while (low_ < high_) { \
			size_t i = low_ + (high_ - low_) / 2; \
			if (condition) \
				low_ = (i) + 1; \
			else \
				high_ = (i); \
		} \
		low_; \
	})
