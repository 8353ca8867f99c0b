#include "daemon/perf/module_watch.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define INTERVAL_NS NS_PER_S
/* However often modules come and go, reading all names takes at most this share of a CPU. */
#define RELOAD_SHARE 10

void module_watch_deinit(struct module_watch *watch)
{
	kallsyms_free(take_ptr(watch->symbols));
	buffer_deinit(&watch->text);
}

/* Of "fuse 176128 3 - Live 0xffffffffc0a00000", all but the users, which change all the time. */
static uint64_t hash_modules(struct buffer *text)
{
	uint64_t hash = 1;
	if (file_read(AT_FDCWD, "/proc/modules", MIB, text, NULL) < 0 || !*buffer_text(text))
		return hash;
	for (char *rest = (char *)text->data, *line; (line = strsep(&rest, "\n"));) {
		const char *state = strstr(line, " Live ");
		if (state)
			hash += text_hash(line, strcspn(line, " ")) ^
				text_hash(state, strlen(state));
	}
	return hash;
}

bool module_watch_refresh(struct module_watch *watch)
{
	uint64_t now_ns = clock_boot_ns();
	if (now_ns < watch->due_ns)
		return false;
	uint64_t hash = hash_modules(&watch->text);
	if (watch->due_ns == 0)
		watch->modules_hash = hash;
	watch->due_ns = now_ns + INTERVAL_NS;
	if (hash == watch->modules_hash)
		return false;

	struct kallsyms *symbols;
	uint64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	int r = kallsyms_load("/proc/kallsyms", &symbols, NULL);
	watch->due_ns += RELOAD_SHARE * (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns);
	if (r < 0)
		return false;
	kallsyms_free(watch->symbols);
	watch->symbols = symbols;
	watch->modules_hash = hash;
	return true;
}
