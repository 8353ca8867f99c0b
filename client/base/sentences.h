/* A list of sentences for people. They may hold traced text, and are escaped on their way out. */
#pragma once

#include "common/base/json.h"

struct sentence {
	char *text;
	uint64_t weight;
};

/* Zero-initialise to start. A lack of memory fails the buffer that they are written to. */
struct sentences {
	struct sentence *items;
	size_t n_items, capacity;
	bool failed;
};

void sentences_deinit(struct sentences *sentences);

/* Heavier sentences come first, and equal ones in the order given. A repeat is ignored. */
void sentences_add_weighted(struct sentences *sentences, uint64_t weight, const char *format, ...)
	_printf_(3, 4);
#define sentences_add(sentences, ...) sentences_add_weighted(sentences, 0, __VA_ARGS__)

/* Each sentence starts a line, after `lead`, and is wrapped for a terminal. */
void sentences_put_text(const struct sentences *sentences, const char *lead, struct buffer *out);
void sentences_put_json(const struct sentences *sentences, struct json *json, const char *key);
