/* What -e takes: a list of words, each `group/name`, `group:name`, a group or a name, or a glob. */
#pragma once

#include <stdbool.h>

#define EVENT_WORD_BYTES 256

struct event_word {
	char text[EVENT_WORD_BYTES];
	char group[EVENT_WORD_BYTES]; /* empty if the word is a group or a name alone */
	const char *name; /* within `text` */
	bool is_glob;
};

/* Takes the next word of a pattern. False at its end. */
bool event_word_next(const char **pattern, struct event_word *word);
bool event_word_matches(const struct event_word *word, const char *group, const char *name);

/* Whether any of its words does. */
bool event_pattern_matches(const char *pattern, const char *group, const char *name);
