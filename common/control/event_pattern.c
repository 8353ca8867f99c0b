#include "common/control/event_pattern.h"

#include <fnmatch.h>

#include "common/base/text.h"

bool event_word_next(const char **pattern, struct event_word *word)
{
	const char *at = *pattern + strspn(*pattern, ", ");
	size_t length = strcspn(at, ", ");
	*pattern = at + length;
	text_copy(word->text, MIN(length + 1, sizeof(word->text)), at);

	size_t split = strcspn(word->text, "/:");
	text_copy(word->group, word->text[split] ? split + 1 : 1, word->text);
	word->name = word->text[split] ? word->text + split + 1 : word->text;
	word->is_glob = strpbrk(word->text, "*?[");
	return length > 0;
}

static bool fits(const struct event_word *word, const char *part, const char *text)
{
	return word->is_glob ? fnmatch(part, text, 0) == 0 : text_equal(part, text);
}

bool event_word_matches(const struct event_word *word, const char *group, const char *name)
{
	if (!word->group[0])
		return fits(word, word->name, group) || fits(word, word->name, name);
	return fits(word, word->group, group) && (!word->name[0] || fits(word, word->name, name));
}

bool event_pattern_matches(const char *pattern, const char *group, const char *name)
{
	for (struct event_word word; event_word_next(&pattern, &word);)
		if (event_word_matches(&word, group, name))
			return true;
	return false;
}
