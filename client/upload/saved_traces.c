#include "client/upload/saved_traces.h"

#include <fts.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/trace/trace_file.h"

#define BATCH_FILES 32
#define BATCH_BYTES (256 * MIB)
#define TRACE_LEVEL 2

DEFINE_CLEANUP(FTS *, fts_close);

struct unsent {
	char *path;
	const char *name; /* SESSION/NAME.pftrace, within `path` */
	uint64_t size_bytes, mtime_ns, stamp;
};

struct unsent_list {
	struct unsent *items;
	size_t n, capacity;
};

static void unsent_list_deinit(struct unsent_list *list)
{
	for (size_t i = 0; i < list->n; i++)
		free(list->items[i].path);
	free(list->items);
}

/* A trace that the group may not read is private to its owner, even where root uploads. */
static bool is_shared_trace(const FTSENT *entry)
{
	return entry->fts_info == FTS_F && entry->fts_level == TRACE_LEVEL &&
	       text_ends_with(entry->fts_name, ".pftrace") && (entry->fts_statp->st_mode & S_IRGRP);
}

static bool add_unless_sent(struct batch *batch, const FTSENT *entry, struct unsent_list *list)
{
	const struct stat *status = entry->fts_statp;
	size_t name_at =
		entry->fts_pathlen - entry->fts_namelen - 1 - entry->fts_parent->fts_namelen;
	uint64_t facts[] = { (uint64_t)status->st_size,
			     (uint64_t)status->st_mtim.tv_sec * NS_PER_S +
				     (uint64_t)status->st_mtim.tv_nsec };
	uint64_t stamp = text_hash(facts, sizeof(facts)) ?: 1;
	if (progress_get(&batch->progress, entry->fts_path + name_at) == stamp)
		return true;
	char *path = array_reserve(list->items, list->capacity, list->n + 1)
			     ? strdup(entry->fts_path)
			     : NULL;
	if (path)
		list->items[list->n++] =
			(struct unsent){ path, path + name_at, facts[0], facts[1], stamp };
	return path;
}

static int list_unsent(struct batch *batch, struct unsent_list *list, struct error *err)
{
	char *const paths[] = { (char *)batch->upload->state_dir, NULL };
	_cleanup_(fts_closep) FTS *walk = fts_open(paths, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	if (!walk)
		return error_set(err, -errno, "listing %s", paths[0]);
	for (FTSENT *entry; (entry = fts_read(walk));) {
		bool is_hidden = entry->fts_level > 0 && entry->fts_name[0] == '.';
		if (entry->fts_info == FTS_D && (is_hidden || entry->fts_level >= TRACE_LEVEL))
			fts_set(walk, entry, FTS_SKIP);
		else if (!is_hidden && is_shared_trace(entry) &&
			 !add_unless_sent(batch, entry, list))
			return error_no_memory(err);
	}
	return 0;
}

/* It goes by the name that its host had then, as the rows that point to it do. */
static int add_trace(struct batch *batch, const struct unsent *trace, struct error *err)
{
	_cleanup_close_ int fd = open(trace->path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? 0 : error_set(err, -errno, "opening %s", trace->path);
	progress_set(&batch->progress, trace->name, trace->stamp);
	Tracedd__Header *header = NULL;
	if (trace_file_read_header(fd, &header, err) < 0) {
		log_warning("%s is not uploaded: %s", trace->path, err->text);
		return 0;
	}
	char name[PATH_MAX];
	snprintf(name, sizeof(name), "%s/%s",
		 host_folder(header->host ? header->host->hostname : NULL).text, trace->name);
	message_free(header);
	return batch_add_file(batch, name, trace->path, err);
}

static int compare_newest_first(const void *a, const void *b)
{
	return COMPARE(((const struct unsent *)b)->mtime_ns, ((const struct unsent *)a)->mtime_ns);
}

int saved_traces_fill(struct batch *batch, struct error *err)
{
	_cleanup_(unsent_list_deinit) struct unsent_list list = { 0 };
	int r = list_unsent(batch, &list, err);
	if (r < 0 || list.n == 0)
		return r;
	qsort(list.items, list.n, sizeof(*list.items), compare_newest_first);

	size_t n = 0;
	for (uint64_t bytes = 0; r >= 0 && n < MIN(list.n, BATCH_FILES) && bytes < BATCH_BYTES;
	     n++) {
		r = add_trace(batch, &list.items[n], err);
		bytes += list.items[n].size_bytes;
	}
	batch->has_more = n < list.n;
	return r;
}
