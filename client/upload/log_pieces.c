#include "client/upload/log_pieces.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <json-c/json.h>
#include <sys/stat.h>
#include <zstd.h>

#include "common/base/file.h"
#include "common/base/interner.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

/* The daemon rotates a file at an eighth of this. */
#define FILE_MAX_BYTES (64 * MIB)
#define BATCH_BYTES (8 * MIB)
#define ZSTD_LEVEL 6
#define DATE_PATTERN "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]T*"
/* The name in the progress of the hash of the file that was growing. */
#define GROWING "growing"

DEFINE_CLEANUP(json_object *, json_object_put);
DEFINE_CLEANUP(json_tokener *, json_tokener_free);

struct partitions {
	struct interner names;
	struct buffer *rows; /* by a name's id */
	size_t capacity;
};

struct log {
	struct batch *batch;
	char folder[PATH_MAX];
	struct dirent **entries;
	int n_entries;
	struct buffer text; /* of the file at hand */
	size_t batch_bytes;
};

static void partitions_deinit(struct partitions *partitions)
{
	for (size_t i = 0; i < partitions->capacity; i++)
		buffer_deinit(&partitions->rows[i]);
	free(partitions->rows);
	interner_deinit(&partitions->names);
}

static const char *text_of(const json_object *row, const char *key)
{
	json_object *value = json_object_object_get(row, key);
	return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

/* One bad line would make an engine refuse the whole query, so only rows go to the store. */
static int add_line(struct partitions *partitions, json_tokener *tokener, const char *line,
		    size_t size)
{
	json_tokener_reset(tokener);
	_cleanup_(json_object_putp) json_object *row =
		memchr(line, '\0', size) ? NULL : json_tokener_parse_ex(tokener, line, (int)size);
	if (!*text_of(row, "id") || fnmatch(DATE_PATTERN, text_of(row, "start"), 0) != 0)
		return -EBADMSG;

	char name[128];
	snprintf(name, sizeof(name), "date=%.10s/host=%s", text_of(row, "start"),
		 host_folder(text_of(row, "host")).text);
	const struct interned *item = interner_add(&partitions->names, name, strlen(name), NULL);
	if (!item || !array_grow_zeroed(partitions->rows, partitions->capacity, item->id))
		return -ENOMEM;
	buffer_put(&partitions->rows[item->id], line, size);
	return partitions->rows[item->id].failed ? -ENOMEM : 0;
}

static int split(const struct log *log, size_t from, size_t to, struct partitions *partitions,
		 struct error *err)
{
	_cleanup_(json_tokener_freep) json_tokener *tokener = json_tokener_new();
	if (!tokener)
		return error_no_memory(err);
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);

	uint64_t n_bad = 0;
	const char *line = (const char *)log->text.data + from;
	for (const char *end = line + (to - from), *next; line < end; line = next) {
		next = (const char *)rawmemchr(line, '\n') + 1;
		int r = add_line(partitions, tokener, line, (size_t)(next - line));
		if (r == -ENOMEM)
			return error_no_memory(err);
		n_bad += r < 0;
	}
	if (n_bad)
		log_warning("%s: left out %s %s", log->folder, format_count(n_bad).text,
			    n_bad == 1 ? "line that is no row" : "lines that are no rows");
	return 0;
}

static int add_pieces(struct log *log, const char *file, size_t from, size_t to, struct error *err)
{
	_cleanup_(partitions_deinit) struct partitions partitions = { 0 };
	int r = split(log, from, to, &partitions, err);
	for (size_t id = 1; id <= partitions.names.n_items && r >= 0; id++) {
		const struct buffer *rows = &partitions.rows[id];
		size_t size = ZSTD_compressBound(rows->size);
		_cleanup_free_ void *packed = malloc(size);
		if (!packed || ZSTD_isError(size = ZSTD_compress(packed, size, rows->data,
								 rows->size, ZSTD_LEVEL)))
			return error_no_memory(err);

		char name[256];
		snprintf(name, sizeof(name), "%s/%s/%s-%s-%zu-%zu.jsonl.zst", log->batch->kind,
			 interner_get(&partitions.names, id)->bytes, log->batch->kind, file, from,
			 to);
		r = batch_add_bytes(log->batch, name, packed, size, err);
	}
	log->batch_bytes += to - from;
	return r;
}

/* Adds the whole lines of the file at hand that have not been sent. Gives its hash, or 0. */
static int add_news(struct log *log, uint64_t *ret_hash, struct error *err)
{
	const uint8_t *text = log->text.data;
	const uint8_t *last = text ? memrchr(text, '\n', log->text.size) : NULL;
	*ret_hash = last ? text_hash(text, (size_t)((uint8_t *)rawmemchr(text, '\n') - text)) : 0;
	if (!last)
		return 0;

	char file[32];
	snprintf(file, sizeof(file), "%016" PRIx64, *ret_hash);
	size_t from = progress_get(&log->batch->progress, file), to = (size_t)(last + 1 - text);
	/* A power cut may have taken rows that were sent, and others now stand in their place. */
	if (from > to || (from > 0 && text[from - 1] != '\n'))
		from = 0;
	progress_set(&log->batch->progress, file, to);
	return from < to ? add_pieces(log, file, from, to, err) : 0;
}

static int read_rotated(struct log *log, const char *path, struct error *err)
{
	_cleanup_buffer_ struct buffer packed = { 0 };
	int r = file_read(AT_FDCWD, path, FILE_MAX_BYTES, &packed, err);
	if (r < 0)
		return r;
	buffer_clear(&log->text);
	unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.size);
	if (size <= FILE_MAX_BYTES && !buffer_reserve(&log->text, size))
		return error_no_memory(err);
	if (size > FILE_MAX_BYTES ||
	    ZSTD_decompress(log->text.data, size, packed.data, packed.size) != size)
		return error_say(err, -EBADMSG, "%s is damaged", path);
	log->text.size = size;
	return 0;
}

/* Gives the file's hash, or 1 where it has none. */
static int add_whole(struct log *log, const char *name, uint64_t *ret_hash, struct error *err)
{
	char path[PATH_MAX + NAME_MAX + 2];
	snprintf(path, sizeof(path), "%s/%s", log->folder, name);
	uint64_t hash = 0;
	int r = read_rotated(log, path, err);
	if (r == -EBADMSG || r == -EFBIG)
		log_warning("%s; its rows are not uploaded", err->text);
	else if (r != -ENOENT && (r < 0 || (r = add_news(log, &hash, err)) < 0))
		return r;
	*ret_hash = hash ?: 1;
	return 0;
}

static int add_rotated(struct log *log, const char *name, struct error *err)
{
	struct progress *progress = &log->batch->progress;
	uint64_t hash = progress_get(progress, name);
	if (!hash && log->batch_bytes >= BATCH_BYTES) {
		log->batch->has_more = true;
		return 0;
	}
	int r = hash ? 0 : add_whole(log, name, &hash, err);
	if (r < 0)
		return r;
	progress_set(progress, name, hash);
	if (hash == progress_get(progress, GROWING))
		progress_set(progress, GROWING, 0);
	return 0;
}

static int add_current(struct log *log, int fd, struct error *err)
{
	struct stat status = { 0 };
	if (fd >= 0 && fstat(fd, &status) < 0)
		return error_set(err, -errno, "reading the log in %s", log->folder);
	buffer_clear(&log->text);
	size_t size = MIN((size_t)status.st_size, FILE_MAX_BYTES);
	if (!buffer_reserve(&log->text, size))
		return error_no_memory(err);
	int r = fd_read_at(fd, log->text.data, size, 0);
	if (r < 0)
		return error_set(err, r, "reading the log in %s", log->folder);
	log->text.size = size;

	uint64_t hash, earlier = progress_get(&log->batch->progress, GROWING);
	r = add_news(log, &hash, err);
	if (earlier && earlier != hash)
		log_warning("%s has lost rows that may not have been uploaded; if the store was "
			    "down for long, raise StallLogSize= and StallLogTime=",
			    log->folder);
	progress_set(&log->batch->progress, GROWING, hash);
	return r;
}

static void log_deinit(struct log *log)
{
	while (log->n_entries > 0)
		free(log->entries[--log->n_entries]);
	free(log->entries);
	buffer_deinit(&log->text);
}

static int is_rotated(const struct dirent *entry)
{
	return text_ends_with(entry->d_name, ".jsonl.zst");
}

int log_pieces_fill(struct batch *batch, struct error *err)
{
	_cleanup_(log_deinit) struct log log = { batch };
	char current[PATH_MAX + NAME_MAX];
	snprintf(log.folder, sizeof(log.folder), "%s/%s.d", batch->upload->state_dir, batch->kind);
	snprintf(current, sizeof(current), "%s/%s.jsonl", log.folder, batch->kind);

	/* This is opened first, so that a rotation meanwhile shows its rows twice, and not never.
	 */
	_cleanup_close_ int fd = open(current, O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno != ENOENT)
		return error_set(err, -errno, "opening %s", current);
	log.n_entries = scandir(log.folder, &log.entries, is_rotated, alphasort);
	if (log.n_entries < 0 && errno != ENOENT)
		return error_set(err, -errno, "listing %s", log.folder);

	for (int i = 0; i < log.n_entries; i++) {
		int r = add_rotated(&log, log.entries[i]->d_name, err);
		if (r < 0)
			return r;
	}
	return batch->has_more ? 0 : add_current(&log, fd, err);
}
