/*
 * Growable bytes; zero-initialise to start. After a failed allocation a buffer ignores further
 * writes and stays `failed`, so one check covers a run of them.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/macros.h"

struct buffer {
	uint8_t *data;
	size_t size, capacity;
	bool failed;
};

#define _cleanup_buffer_ _cleanup_(buffer_deinit)

void buffer_deinit(struct buffer *buffer);
bool buffer_grow(struct buffer *buffer, size_t extra);

/* Room for `extra` bytes at the end, or NULL. Add what you wrote to `size`. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t extra)
{
	if (unlikely(buffer->failed || extra >= buffer->capacity - buffer->size) &&
	    !buffer_grow(buffer, extra))
		return NULL;
	return buffer->data + buffer->size;
}

/* Empties the buffer and keeps its memory. */
static inline void buffer_clear(struct buffer *buffer)
{
	buffer->size = 0;
	buffer->failed = false;
}

void buffer_put(struct buffer *buffer, const void *bytes, size_t size);
void buffer_put_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) _printf_(2, 3);

/* The content with a NUL behind it, valid until the next write; "" after a failure. */
const char *buffer_text(struct buffer *buffer);

/*
 * Makes room for `n` elements in the heap array `array`, whose capacity is the size_t `capacity`.
 */
#define array_reserve(array, capacity, n) \
	array_reserve_sized(&(array), &(capacity), n, sizeof(__typeof__((array)[0])))
_must_check_ bool array_reserve_sized(void *array, size_t *capacity, size_t n, size_t item_bytes);

/* Makes room for element `index`, and zeroes what is new. `n_items` is the capacity. */
#define array_grow_zeroed(array, n_items, index) \
	array_grow_zeroed_sized(&(array), &(n_items), index, sizeof(*(array)))
_must_check_ bool array_grow_zeroed_sized(void *array, size_t *n_items, size_t index,
					  size_t item_bytes);
