#include "common/base/buffer.h"

#include <stdarg.h>
#include <string.h>

void buffer_deinit(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

bool array_reserve_sized(void *array, size_t *capacity, size_t n, size_t item_bytes)
{
	if (n <= *capacity)
		return true;

	size_t wanted = MAX(n, MAX(*capacity * 2, 64 / item_bytes));
	void *items;
	memcpy(&items, array, sizeof(items));
	items = reallocarray(items, wanted, item_bytes);
	if (!items)
		return false;

	memcpy(array, &items, sizeof(items));
	*capacity = wanted;
	return true;
}

bool buffer_grow(struct buffer *buffer, size_t extra)
{
	/* One byte more, so that there is always room for buffer_text()'s NUL. */
	if (extra >= SIZE_MAX / 4 ||
	    !array_reserve(buffer->data, buffer->capacity, buffer->size + extra + 1))
		buffer->failed = true;
	return !buffer->failed;
}

void buffer_put(struct buffer *buffer, const void *bytes, size_t size)
{
	uint8_t *at = buffer_reserve(buffer, size);
	if (!at || size == 0)
		return;
	memcpy(at, bytes, size);
	buffer->size += size;
}

void buffer_put_text(struct buffer *buffer, const char *text)
{
	buffer_put(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	for (size_t room = 64; buffer_reserve(buffer, room);) {
		size_t left = buffer->capacity - buffer->size;
		va_list arguments;
		va_start(arguments, format);
		int length =
			vsnprintf((char *)buffer->data + buffer->size, left, format, arguments);
		va_end(arguments);

		if (length < 0) {
			buffer->failed = true;
		} else if ((size_t)length < left) {
			buffer->size += (size_t)length;
			return;
		}
		room = (size_t)length;
	}
}

const char *buffer_text(struct buffer *buffer)
{
	uint8_t *end = buffer_reserve(buffer, 0);
	if (!end)
		return "";
	*end = '\0';
	return (const char *)buffer->data;
}

bool array_grow_zeroed_sized(void *array, size_t *n_items, size_t index, size_t item_bytes)
{
	size_t had = *n_items;
	if (!array_reserve_sized(array, n_items, index + 1, item_bytes))
		return false;
	memset(*(char **)array + had * item_bytes, 0, (*n_items - had) * item_bytes);
	return true;
}
