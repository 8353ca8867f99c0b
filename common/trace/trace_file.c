#include "common/trace/trace_file.h"

#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/trace/converted_input.h"
#include "common/trace/trace_gaps.h"
#include "common/trace/trace_layout.h"

#define FIRST_READ_BYTES (16 * KIB)
#define CLOCK_READINGS_MAX (1024 * 1024)

static int read_header(int fd, uint64_t file_bytes, Tracedd__Header **ret, uint64_t *ret_offset,
		       struct error *err)
{
	_cleanup_buffer_ struct buffer head = { 0 };
	for (size_t wanted = FIRST_READ_BYTES;; wanted *= 16) {
		size_t size = MIN(wanted, file_bytes);
		if (!buffer_reserve(&head, size))
			return error_no_memory(err);
		int r = fd_read_at(fd, head.data, size, 0);
		if (r < 0)
			return error_set(err, r, "reading the header");

		struct reader packets = reader_over(head.data, size);
		r = trace_get_header(&packets, ret, err);
		*ret_offset = reader_offset(&packets);
		if (r != -ENOMSG || size == file_bytes || size >= TRACE_HEADER_MAX_BYTES)
			return r;
	}
}

static int file_size(int fd, uint64_t *ret, struct error *err)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_set(err, -errno, "examining the trace");
	if (S_ISDIR(status.st_mode))
		return error_say(err, -EISDIR, "it is a directory, not a trace");
	*ret = (uint64_t)status.st_size;
	return 0;
}

int trace_file_read_header(int fd, Tracedd__Header **ret, struct error *err)
{
	uint64_t file_bytes = 0, offset;
	int r = file_size(fd, &file_bytes, err);
	return r < 0 ? r : read_header(fd, file_bytes, ret, &offset, err);
}

static int read_sealed(int fd, const struct trace_chunk *chunk, struct buffer *out,
		       struct error *err)
{
	buffer_clear(out);
	if (!buffer_reserve(out, chunk->size))
		return error_no_memory(err);
	int r = fd_read_at(fd, out->data, chunk->size, chunk->offset);
	if (r < 0)
		return error_set(err, r, "reading the chunk at byte %llu",
				 (unsigned long long)chunk->offset);
	out->size = chunk->size;
	return 0;
}

static int read_plain(int fd, const struct trace_chunk *chunk, struct chunk_codec *codec,
		      struct buffer *out, struct error *err)
{
	_cleanup_buffer_ struct buffer sealed = { 0 };
	int r = read_sealed(fd, chunk, &sealed, err);
	if (r < 0)
		return r;
	r = chunk_open(codec, sealed.data, sealed.size, out, err);
	return r < 0 ? error_prefix(err, r, "at byte %llu", (unsigned long long)chunk->offset) : 0;
}

int trace_file_read_sealed(const struct trace_file *file, size_t index, struct buffer *out,
			   struct error *err)
{
	return read_sealed(file->fd, &file->chunks[index], out, err);
}

int trace_file_read_plain(const struct trace_file *file, size_t index, struct chunk_codec *codec,
			  struct buffer *out, struct error *err)
{
	return read_plain(file->fd, &file->chunks[index], codec, out, err);
}

int trace_file_read(const struct trace_file *file, size_t index, struct chunk_codec *codec,
		    struct buffer *out, struct error *err)
{
	struct error cause = { 0 };
	int r = file->chunk_states[index] == CHUNK_REPLACED
			? -EBADMSG
			: trace_file_read_plain(file, index, codec, out, &cause);
	if (r != -EBADMSG)
		return r < 0 ? error_say(err, r, "%s", cause.text) : 1;
	trace_file_mark_damaged(file, index);
	buffer_clear(out);
	return 0;
}

int trace_file_check_others(const struct trace_file *file, struct time_range range,
			    struct error *err)
{
	_cleanup_buffer_ struct buffer sealed = { 0 };
	for (size_t i = 0; i < file->n_chunks; i++) {
		const struct chunk_info *info = &file->chunks[i].info;
		if (info->kind <= CHUNK_FTRACE ||
		    !time_range_touches(range, info->start_ns, info->end_ns))
			continue;
		int r = trace_file_read_sealed(file, i, &sealed, err);
		if (r < 0)
			return r;
		if (chunk_verify(sealed.data, sealed.size, &(Tracedd__Compression){ 0 }, NULL) < 0)
			trace_file_mark_damaged(file, i);
	}
	return 0;
}

static int add_clocks(struct trace_file *file, const Tracedd__Clocks *clocks, struct error *err)
{
	if (!clocks || !clocks->realtime_ns || file->n_clocks == CLOCK_READINGS_MAX)
		return 0;
	if (!array_reserve(file->clocks, file->clocks_capacity, file->n_clocks + 1))
		return error_no_memory(err);
	file->clocks[file->n_clocks++] =
		(struct clock_reading){ clocks->boot_ns, clocks->realtime_ns };
	return 0;
}

static int load_clocks(struct trace_file *file, struct reader packets, struct error *err)
{
	for (struct reader packet; packet_next(&packets, &packet);) {
		struct wire_field field;
		Tracedd__Clocks clocks;
		if (!packet_find(packet, PACKET_CLOCK_SNAPSHOT, &field) ||
		    !trace_get_clocks(field.bytes, &clocks))
			continue;
		int r = add_clocks(file, &clocks, err);
		if (r < 0)
			return r;
	}
	return 0;
}

int trace_file_load_meta(struct trace_file *file, struct reader packets, struct error *err)
{
	int r = catalog_load(file->catalog, packets, err);
	if (r >= 0)
		r = task_table_load(file->tasks, packets, err);
	return r < 0 ? r : load_clocks(file, packets, err);
}

static bool clock_stepped(const struct trace_file *file)
{
	return !clock_readings_agree(file->clocks[0], file->clocks[file->n_clocks - 1],
				     CLOCK_STEP_MIN_NS);
}

static int compare_readings(const void *a, const void *b)
{
	const struct clock_reading *x = a, *y = b;
	return COMPARE(x->boot_ns, y->boot_ns);
}

static int load_chunk(struct trace_file *file, size_t index, struct chunk_codec *codec,
		      struct buffer *plain, struct error *err)
{
	struct chunk_info *info = &file->chunks[index].info;
	int r = trace_file_read(file, index, codec, plain, err);
	struct reader packets = reader_over(plain->data, plain->size);
	if (r < 0 || info->kind != CHUNK_META)
		return r < 0 ? r : load_clocks(file, packets, err);

	r = r ? trace_file_load_meta(file, packets, err) : -EBADMSG;
	if (r != -EBADMSG)
		return r < 0 ? error_prefix(err, r, "in the chunk at byte %llu",
					    (unsigned long long)file->chunks[index].offset)
			     : 0;
	struct time_range doubted = trace_gaps_doubt_names(file, index);
	info->start_ns = doubted.from_ns;
	info->end_ns = doubted.to_ns;
	trace_file_mark_damaged(file, index);
	return 0;
}

/* COUNTERS chunks hold clocks too. The first tells whether the wall clock was set meanwhile. */
static int load_chunks(struct trace_file *file, const struct chunk_list *list,
		       struct chunk_codec *codec, struct error *err)
{
	_cleanup_buffer_ struct buffer plain = { 0 };
	bool clocks_steady = false;
	for (size_t listed = 0, i = 0; listed < list->n_chunks; listed++) {
		const struct chunk_info *info = &list->chunks[listed].info;
		if (info->machine != file->machine)
			continue;
		if (chunk_list_has_hole(list, listed)) {
			struct time_range doubted = trace_gaps_doubt_names(file, i);
			if (!trace_gaps_add(file, CHUNK_META, CHUNK_NO_CPU, GAP_DAMAGED,
					    doubted.from_ns, doubted.to_ns))
				return error_no_memory(err);
		}

		size_t n_before = file->n_clocks, index = i++;
		if (info->kind != CHUNK_META && (info->kind != CHUNK_COUNTERS || clocks_steady))
			continue;
		int r = load_chunk(file, index, codec, &plain, err);
		if (r < 0)
			return r;
		if (info->kind == CHUNK_COUNTERS && file->n_clocks > n_before)
			clocks_steady = !clock_stepped(file);
	}
	if (file->n_clocks)
		qsort(file->clocks, file->n_clocks, sizeof(*file->clocks), compare_readings);
	trace_gaps_replace_marked(file);
	return file->n_damaged ? trace_gaps_forget_names(file, err) : 0;
}

/* The first chunk of each further machine holds its header. If that is lost, it gets an empty one.
 */
static int load_machines(struct trace_file *file, const struct chunk_list *list,
			 struct chunk_codec *codec, struct error *err)
{
	_cleanup_buffer_ struct buffer plain = { 0 };
	for (size_t i = 0; i < list->n_chunks; i++) {
		while (file->n_machines <= list->chunks[i].info.machine &&
		       file->n_machines < TRACE_MACHINES_MAX) {
			Tracedd__Header **header = &file->machines[file->n_machines];
			int r = file->n_machines == list->chunks[i].info.machine
					? read_plain(file->fd, &list->chunks[i], codec, &plain, err)
					: -ENOMSG;
			struct reader packets = reader_over(plain.data, plain.size);
			if (r >= 0)
				r = trace_get_header(&packets, header, err);
			if (r == -EBADMSG || r == -ENOMSG) {
				buffer_clear(&plain);
				trace_put_opening(&(Tracedd__Header)TRACEDD__HEADER__INIT, &plain);
				packets = reader_over(plain.data, plain.size);
				r = trace_get_header(&packets, header, err);
			}
			if (r < 0)
				return error_prefix(err, r, "machine %zu", file->n_machines);
			file->n_machines++;
		}
	}
	return 0;
}

static int choose_machine(struct trace_file *file, const char *name, struct error *err)
{
	uint64_t number;
	if (!name || text_to_uint(name, file->n_machines - 1, &number)) {
		file->machine = name ? (uint32_t)number : 0;
		return 0;
	}
	for (; file->machine < file->n_machines; file->machine++)
		if (text_equal(file->machines[file->machine]->host->hostname, name))
			return 0;
	return error_say(err, -ENOENT, "it holds no machine '%s'; `tracectl info` lists them",
			 name);
}

static int take_chunks(struct trace_file *file, const struct chunk_list *list, struct error *err)
{
	const Tracedd__Header *header = file->header;
	file->chunks = calloc(list->n_chunks + 1, sizeof(*file->chunks));
	file->chunk_states = calloc(list->n_chunks + 1, sizeof(*file->chunk_states));
	if (!file->chunks || !file->chunk_states)
		return error_no_memory(err);
	file->truncated = list->truncated;
	file->n_damaged = list->n_damaged;
	file->first_damaged_offset = list->first_damaged_offset;

	uint64_t first_ns = UINT64_MAX, last_ns = 0;
	for (size_t i = 0; i < list->n_chunks; i++) {
		const struct trace_chunk *chunk = &list->chunks[i];
		if (chunk->info.machine != file->machine)
			continue;
		if (chunk->info.kind != CHUNK_META && chunk->info.end_ns) {
			first_ns = MIN(first_ns, chunk->info.start_ns);
			last_ns = MAX(last_ns, chunk->info.end_ns);
		}
		file->chunks[file->n_chunks++] = *chunk;
	}

	/* A file that was cut short covers only what it holds, whatever its header promised. */
	uint64_t stated_ns = header->end_ns;
	if (!stated_ns && list->closing)
		stated_ns = list->closing->end_ns;
	file->start_ns = header->start_ns || !last_ns ? MIN(header->start_ns, first_ns) : first_ns;
	file->start_ns = MIN(file->start_ns, INT64_MAX);
	file->end_ns = MAX(last_ns, file->truncated ? 0 : MIN(stated_ns, INT64_MAX));
	file->end_ns = MAX(file->end_ns, file->start_ns);
	return trace_gaps_infer(file, list, err);
}

struct trace_file *trace_file_new(Tracedd__Header *header)
{
	_cleanup_(trace_file_freep) struct trace_file *file = calloc(1, sizeof(*file));
	if (!file) {
		message_free(header);
		return NULL;
	}
	file->fd = -1;
	file->header = file->machines[file->n_machines++] = header;
	file->start_ns = file->end_ns = header->start_ns;
	file->catalog = catalog_new();
	file->tasks = task_table_new();
	if (!file->catalog || !file->tasks || add_clocks(file, header->clocks, NULL) < 0)
		return NULL;
	return take_ptr(file);
}

static int load(struct trace_file *file, uint64_t offset, uint64_t file_bytes, const char *machine,
		struct error *err)
{
	_cleanup_(chunk_list_deinit) struct chunk_list list = { 0 };
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	if (!codec)
		return error_no_memory(err);
	int r = chunk_list_load(&list, file->fd, offset, file_bytes, err);
	if (r >= 0)
		r = load_machines(file, &list, codec, err);
	if (r >= 0)
		r = choose_machine(file, machine, err);
	if (r < 0)
		return r;

	file->header = file->machines[file->machine];
	r = take_chunks(file, &list, err);
	file->totals.size_bytes = file_bytes;

	file->n_clocks = 0;
	if (r >= 0 && list.closing && file->machine == 0)
		r = add_clocks(file, list.closing->clocks, err);
	if (r >= 0)
		r = add_clocks(file, file->header->clocks, err);
	if (r >= 0)
		r = load_chunks(file, &list, codec, err);
	file->closing = take_ptr(list.closing);
	return r;
}

/* Takes the descriptor. */
static int open_owned(int owned_fd, const char *machine, bool may_convert, struct trace_file **ret,
		      struct error *err)
{
	_cleanup_close_ int fd = owned_fd;
	uint64_t file_bytes = 0, offset = 0;
	Tracedd__Header *header = NULL;
	int r = file_size(fd, &file_bytes, err);
	if (r >= 0)
		r = read_header(fd, file_bytes, &header, &offset, err);
	if (r == -ENOMSG && may_convert) {
		int converted = input_convert_perfetto(fd, file_bytes, err);
		r = converted < 0 ? converted : open_owned(converted, machine, false, ret, err);
		if (r >= 0)
			(*ret)->totals.size_bytes = file_bytes;
		return r;
	}
	if (r < 0)
		return r;

	_cleanup_(trace_file_freep) struct trace_file *file = trace_file_new(header);
	if (!file)
		return error_no_memory(err);
	file->fd = take_fd(fd);
	r = load(file, offset, file_bytes, machine, err);
	if (r < 0)
		return r;
	*ret = take_ptr(file);
	return 0;
}

static int open_borrowed(int fd, const char *machine, struct trace_file **ret, struct error *err)
{
	bool is_pipe = lseek(fd, 0, SEEK_CUR) < 0 && errno == ESPIPE;
	int own = is_pipe ? input_copy_stream(fd, err) : fcntl(fd, F_DUPFD_CLOEXEC, 3);
	if (own < 0)
		return is_pipe ? own : error_set(err, -errno, "duplicating a descriptor");
	return open_owned(own, machine, true, ret, err);
}

int trace_file_open_fd(int fd, struct trace_file **ret, struct error *err)
{
	return open_borrowed(fd, NULL, ret, err);
}

int trace_file_open_sibling(const struct trace_file *file, uint32_t machine,
			    struct trace_file **ret, struct error *err)
{
	char number[16];
	snprintf(number, sizeof(number), "%u", machine);
	return open_borrowed(file->fd, number, ret, err);
}

int trace_file_open_machine(const char *path, const char *machine, struct trace_file **ret,
			    struct error *err)
{
	bool is_stdin = text_equal(path, "-");
	_cleanup_close_ int fd = is_stdin ? -1 : open(path, O_RDONLY | O_CLOEXEC);
	if (!is_stdin && fd < 0)
		return error_set(err, -errno, "opening %s", path);
	int r = open_borrowed(is_stdin ? STDIN_FILENO : fd, machine, ret, err);
	return r < 0 ? error_prefix(err, r, "%s", path) : 0;
}

void trace_file_warn(const struct trace_file *file, const char *path)
{
	if (file->truncated)
		log_warning("%s was cut short, or is still being written; reading up to its last "
			    "whole chunk",
			    path);
	if (file->n_damaged)
		log_warning("%s is damaged at byte %llu; what lay there is missing", path,
			    (unsigned long long)file->first_damaged_offset);
}

int trace_file_open(const char *path, struct trace_file **ret, struct error *err)
{
	int r = trace_file_open_machine(path, NULL, ret, err);
	if (r < 0)
		return r;
	trace_file_warn(*ret, path);
	if ((*ret)->n_machines > 1)
		log_warning("%s holds %zu machines, and this is the first, %s; `tracectl cut "
			    "--machine NAME` takes out another",
			    path, (*ret)->n_machines, (*ret)->header->host->hostname);
	return 0;
}

void trace_file_free(struct trace_file *file)
{
	if (!file)
		return;
	for (size_t i = 0; i < file->n_machines; i++)
		message_free(file->machines[i]);
	message_free(file->closing);
	free(file->chunks);
	free(file->chunk_states);
	free(file->unlisted);
	free(file->clocks);
	catalog_free(file->catalog);
	task_table_free(file->tasks);
	closep(&file->fd);
	free(file);
}

bool trace_file_is_of_this_boot(const struct trace_file *file)
{
	_cleanup_buffer_ struct buffer id = { 0 };
	const char *recorded = file->header->host ? file->header->host->boot_id : "";
	return recorded[0] &&
	       file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &id, NULL) == 0 &&
	       text_after(buffer_text(&id), recorded);
}

uint64_t trace_file_realtime_ns(const struct trace_file *file, uint64_t ts_ns)
{
	return wall_clock_realtime_ns(trace_file_clock(file), ts_ns);
}

uint64_t trace_file_boot_ns(const struct trace_file *file, uint64_t realtime_ns)
{
	return wall_clock_boot_ns(trace_file_clock(file), realtime_ns);
}
