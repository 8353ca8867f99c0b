/* A list of sentences for people. They may hold traced text, and are escaped on their way out. */
#pragma once

#include "common/base/json.h"

/* Where on a timeline a sentence leads. All zero for nowhere, and `tid` 0 for no one thread. */
struct subject {
	int32_t tid;
	uint64_t from_ns, to_ns;
};

struct sentence {
	char *text;
	uint64_t weight;
	struct subject subject;
};

/* Zero-initialise to start. A lack of memory fails the buffer that they are written to. */
struct sentences {
	struct sentence *items;
	size_t n_items, capacity;
	bool failed;
};

void sentences_deinit(struct sentences *sentences);

/* Heavier sentences come first, and equal ones in the order given. A repeat is ignored. */
void sentences_add_about(struct sentences *sentences, uint64_t weight, struct subject subject,
			 const char *format, ...) _printf_(4, 5);
#define sentences_add_weighted(sentences, weight, ...) \
	sentences_add_about(sentences, weight, (struct subject){ 0 }, __VA_ARGS__)
#define sentences_add(sentences, ...) sentences_add_weighted(sentences, 0, __VA_ARGS__)

struct counted_text {
	char text[80];
};

/* "1 span event", "1,200 span events". */
struct counted_text format_counted(uint64_t n, const char *noun);

/* Each sentence starts a line, after `lead`, and is wrapped for a terminal. */
void sentences_put_text(const struct sentences *sentences, const char *lead, struct buffer *out);
void sentences_put_json(const struct sentences *sentences, struct json *json, const char *key);
