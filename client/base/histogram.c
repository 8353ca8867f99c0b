#include "client/base/histogram.h"

#include <stdlib.h>
#include <string.h>

void histogram_deinit(struct histogram *histogram)
{
	free(histogram->buckets);
	*histogram = (struct histogram){ 0 };
}

static bool spread(struct histogram *histogram)
{
	if (histogram->buckets)
		return true;
	histogram->buckets = calloc(HISTOGRAM_BUCKETS, sizeof(*histogram->buckets));
	for (size_t i = 0; histogram->buckets && i < histogram->count; i++)
		histogram->buckets[histogram->few[i]]++;
	return histogram->buckets;
}

bool histogram_count_bucket(struct histogram *histogram, unsigned bucket)
{
	if (!histogram->buckets && histogram->count < ARRAY_SIZE(histogram->few)) {
		/* Kept in rising order. */
		size_t at = histogram->count;
		for (; at > 0 && histogram->few[at - 1] > bucket; at--)
			histogram->few[at] = histogram->few[at - 1];
		histogram->few[at] = (uint16_t)bucket;
	} else if (spread(histogram)) {
		histogram->buckets[bucket]++;
	} else {
		return false;
	}
	histogram->count++;
	return true;
}

bool histogram_merge(struct histogram *into, const struct histogram *from)
{
	into->sum += from->sum;
	into->max = MAX(into->max, from->max);
	if (!from->buckets) {
		for (size_t i = 0; i < from->count; i++)
			if (!histogram_count_bucket(into, from->few[i]))
				return false;
		return true;
	}

	if (!spread(into))
		return false;
	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		into->buckets[i] += from->buckets[i];
	into->count += from->count;
	return true;
}

static uint64_t bucket_middle(unsigned bucket)
{
	unsigned octave = bucket >> HISTOGRAM_SUB_BITS, shift = octave ? octave - 1 : 0;
	uint64_t low = (uint64_t)(bucket - (shift << HISTOGRAM_SUB_BITS)) << shift;
	return low + (UINT64_C(1) << shift) / 2;
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent)
{
	uint64_t rank = (histogram->count * percent + 99) / 100;
	if (rank == 0 || rank >= histogram->count)
		return histogram->max;

	unsigned bucket = 0;
	if (!histogram->buckets)
		bucket = histogram->few[rank - 1];
	else
		for (uint64_t n = histogram->buckets[0];
		     n < rank && bucket + 1 < HISTOGRAM_BUCKETS;)
			n += histogram->buckets[++bucket];
	return MIN(bucket_middle(bucket), histogram->max);
}
