/*
 * Durations, in a fixed amount of memory. The count, sum and maximum are exact; a percentile is
 * within about 3%. The order of adding and merging changes nothing. Zero-initialise to start.
 */
#pragma once

#include "common/base/macros.h"

/* Each power of two has 16 buckets. The last one takes everything from about 5 hours up. */
#define HISTOGRAM_SUB_BITS 4
#define HISTOGRAM_BUCKETS ((44 - HISTOGRAM_SUB_BITS + 1) << HISTOGRAM_SUB_BITS)

struct histogram {
	uint64_t count, sum, max;
	/* Most threads of a busy machine have few values, which are then listed by their bucket. */
	uint32_t *buckets;
	uint16_t few[32];
};

void histogram_deinit(struct histogram *histogram);

static inline unsigned histogram_bucket(uint64_t value)
{
	unsigned shift = 63 - __builtin_clzll(value | 1 << HISTOGRAM_SUB_BITS) - HISTOGRAM_SUB_BITS;
	uint64_t bucket = ((uint64_t)shift << HISTOGRAM_SUB_BITS) + (value >> shift);
	return (unsigned)MIN(bucket, HISTOGRAM_BUCKETS - 1);
}

_must_check_ bool histogram_count_bucket(struct histogram *histogram, unsigned bucket);

/* These give false when memory is out. */
_must_check_ static inline bool histogram_add(struct histogram *histogram, uint64_t value)
{
	histogram->sum += value;
	histogram->max = MAX(histogram->max, value);
	if (unlikely(!histogram->buckets))
		return histogram_count_bucket(histogram, histogram_bucket(value));
	histogram->buckets[histogram_bucket(value)]++;
	histogram->count++;
	return true;
}

_must_check_ bool histogram_merge(struct histogram *into, const struct histogram *from);

/* The value that `percent` of them do not exceed; 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
