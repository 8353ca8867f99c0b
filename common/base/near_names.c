#include "common/base/near_names.h"

#include "common/base/text.h"

#define FAR 1000
#define CONTAINED_MIN_BYTES 3

/* Users leave out what comes before a slash, a unit's type, and the ending of a pod's name. */
static unsigned measure_part(const char *typed, const char *name)
{
	char cut[NEAR_NAME_BYTES];
	size_t length = strlen(typed);
	/* A unit's type is the same in most names, so it earns no further mistakes. */
	size_t telling = strcspn(typed, ".");
	unsigned allowed = telling < 4 ? 1 : telling < 9 ? 2 : 3, best = FAR;
	for (const char *end = name;; end++) {
		end += strcspn(end, ".-@/");
		text_copy(cut, MIN(sizeof(cut), (size_t)(end - name) + 1), name);
		unsigned distance = text_distance(typed, cut);
		if (distance <= allowed && distance < length)
			best = MIN(best, 2 * distance + (*end != '\0'));
		if (!*end)
			break;
	}
	if (length >= CONTAINED_MIN_BYTES && strcasestr(name, typed))
		best = MIN(best, 3);
	return best;
}

static unsigned measure(const char *typed, const char *name)
{
	/* What precedes a glob's first wildcard says most about it. */
	char plain[NEAR_NAME_BYTES];
	typed += strspn(typed, "*?");
	text_copy(plain, MIN(sizeof(plain), strcspn(typed, "*?[") + 1), typed);

	unsigned best = FAR, penalty = 0;
	for (const char *own = plain; own; own = strchr(own + 1, '/'), penalty = 4) {
		for (const char *part = name; *own && part; part = strchr(part + 1, '/')) {
			unsigned distance =
				measure_part(own + (*own == '/'), part + (*part == '/'));
			best = MIN(best, distance + penalty);
		}
		if (!*own)
			break;
	}
	return best;
}

void near_names_offer(struct near_names *near, const char *name)
{
	if (text_is_empty(name) || strlen(name) >= NEAR_NAME_BYTES)
		return;
	for (size_t i = 0; i < near->n_items; i++)
		if (text_equal(near->items[i].text, name))
			return;

	unsigned distance = measure(near->typed, name);
	size_t at = 0;
	while (at < near->n_items && (COMPARE(near->items[at].distance, distance)
					      ?: strcmp(near->items[at].text, name)) < 0)
		at++;
	near->has_more |= near->n_items == NEAR_NAMES_MAX;
	if (at == NEAR_NAMES_MAX)
		return;
	near->n_items = MIN(near->n_items + 1, NEAR_NAMES_MAX);
	memmove(near->items + at + 1, near->items + at,
		(near->n_items - at - 1) * sizeof(*near->items));
	text_copy(near->items[at].text, NEAR_NAME_BYTES, name);
	near->items[at].distance = distance;
}

bool near_names_has_any(const struct near_names *near)
{
	return near->n_items > 0 && near->items[0].distance < FAR;
}

void near_names_put(const struct near_names *near, struct buffer *out)
{
	size_t n_near = 0;
	while (n_near < near->n_items && near->items[n_near].distance < FAR)
		n_near++;
	size_t n = n_near ?: near->n_items;
	if (n == 0)
		return;

	buffer_put_text(out, n_near	      ? " Did you mean "
			     : near->has_more ? " Some that exist are "
			     : n > 1	      ? " There are only "
					      : " There is only ");
	for (size_t i = 0; i < n; i++) {
		buffer_put_text(out, i == 0 ? "" : i + 1 < n ? ", " : n_near ? " or " : " and ");
		buffer_put_text(out, near->items[i].text);
	}
	buffer_put_text(out, n_near ? "?" : ".");
}
