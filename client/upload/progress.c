#include "client/upload/progress.h"

#include <inttypes.h>

#include "client/base/command.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define FILE_MAX_BYTES (64 * MIB)

struct mark {
	uint64_t number;
	bool is_used;
};

static struct mark *add_mark(struct progress *progress, uint64_t key)
{
	struct mark *mark = id_map_get(&progress->marks, key);
	if (mark)
		return mark;
	mark = calloc(1, sizeof(*mark));
	if (mark && id_map_put(&progress->marks, key, mark))
		return mark;
	free(mark);
	progress->failed = true;
	return NULL;
}

/* Each line is a name's hash and its number. One that is damaged names nothing. */
int progress_load(struct progress *progress, const char *path, const char *destination,
		  struct error *err)
{
	*progress = (struct progress){ strdup(path), text_hash(destination, strlen(destination)) };
	if (!progress->path)
		return error_no_memory(err);
	_cleanup_buffer_ struct buffer text = { 0 };
	int r = file_read(AT_FDCWD, path, FILE_MAX_BYTES, &text, err);
	if (r < 0)
		return r == -ENOENT ? 0 : r;

	const char *line = buffer_text(&text);
	for (const char *end; (end = strchr(line, '\n')); line = end + 1) {
		char *rest;
		uint64_t key = strtoull(line, &rest, 16), number = strtoull(rest, &rest, 16);
		struct mark *mark = rest == end ? add_mark(progress, key) : NULL;
		if (mark)
			mark->number = number;
	}
	return progress->failed ? error_no_memory(err) : 0;
}

void progress_deinit(struct progress *progress)
{
	id_map_foreach(slot, &progress->marks)
		free(slot->value);
	id_map_deinit(&progress->marks);
	free(take_ptr(progress->path));
}

static uint64_t key_of(const struct progress *progress, const char *name)
{
	return text_hash(name, strlen(name)) ^ progress->seed;
}

uint64_t progress_get(struct progress *progress, const char *name)
{
	struct mark *mark = id_map_get(&progress->marks, key_of(progress, name));
	if (!mark)
		return 0;
	mark->is_used = true;
	return mark->number;
}

void progress_set(struct progress *progress, const char *name, uint64_t number)
{
	struct mark *mark = add_mark(progress, key_of(progress, name));
	if (!mark)
		return;
	progress->has_changed |= mark->number != number;
	*mark = (struct mark){ number, true };
}

void progress_forget_unused(struct progress *progress)
{
	id_map_foreach(slot, &progress->marks) {
		struct mark *mark = slot->value;
		if (!mark->is_used && mark->number) {
			mark->number = 0;
			progress->has_changed = true;
		}
	}
}

int progress_save(const struct progress *progress, struct error *err)
{
	if (!progress->has_changed && !progress->failed)
		return 0;
	_cleanup_buffer_ struct buffer text = { 0 };
	id_map_foreach(slot, &progress->marks) {
		const struct mark *mark = slot->value;
		if (mark->number)
			buffer_printf(&text, "%016" PRIx64 " %" PRIx64 "\n", slot->id,
				      mark->number);
	}
	if (text.failed || progress->failed)
		return error_no_memory(err);

	_cleanup_(output_file_deinit) struct output_file file = { .fd = -1 };
	int r = output_file_open(&file, progress->path, err);
	if (r < 0)
		return r;
	r = fd_write_all(file.fd, text.data, text.size);
	return r < 0 ? error_set(err, r, "writing %s", progress->path)
		     : output_file_commit(&file, err);
}
