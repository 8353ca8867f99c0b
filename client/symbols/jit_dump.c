#include "client/symbols/jit_dump.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/search.h"
#include "common/base/text.h"
#include "common/elf/elf_file.h"

#define MAGIC 0x4a695444
#define HEADER_BYTES 40
#define FLAG_ARCH_TIMESTAMP 1
#define RECORD_HEAD_BYTES 16
#define RECORD_LOAD 0
#define RECORD_MOVE 1

#define WINDOW_BYTES (256 * KIB)
#define NAME_MAX_BYTES KIB
/* Of a record, as much as is looked at. */
#define RECORD_READ_BYTES (64 + NAME_MAX_BYTES)
#define CODE_MAX_BYTES (64 * MIB)
/* Pieces of code that one look-up passes on its way. */
#define PASSED_MAX 65536
/* Code may run a moment before its record is stamped. */
#define LOGGED_WITHIN_NS NS_PER_MS
#define CLOCK_SLACK_NS NS_PER_S

/* From that time on, these addresses have that name; or none, after a move. */
struct jit_code {
	uint64_t start, end, since_ns;
	uint64_t reach; /* the highest end up to this one. Before sorting, its place in the file */
	const char *name;
};

/* The file is read rather than mapped, because its owner may shorten it. */
struct reading {
	struct jit_dump *dump;
	const struct jit_process *process;
	int fd;
	uint64_t file_bytes, written_ns;
	uint8_t *window;
	uint64_t window_offset;
	size_t window_bytes;
	struct id_map names; /* by the code's index */
};

static void reading_deinit(struct reading *reading)
{
	free(reading->window);
	id_map_deinit(&reading->names);
}

void jit_dump_deinit(struct jit_dump *dump)
{
	free(dump->codes);
	interner_deinit(&dump->names);
	*dump = (struct jit_dump){ 0 };
}

/* At least RECORD_READ_BYTES, unless the file ends sooner. Offsets only rise. */
static struct reader bytes_at(struct reading *reading, uint64_t offset)
{
	uint64_t left = reading->file_bytes - offset;
	if (offset + MIN(left, RECORD_READ_BYTES) >
	    reading->window_offset + reading->window_bytes) {
		reading->window_offset = offset;
		reading->window_bytes = MIN(left, WINDOW_BYTES);
		if (fd_read_at(reading->fd, reading->window, reading->window_bytes, offset) < 0)
			reading->window_bytes = 0;
	}
	size_t skipped = offset - reading->window_offset;
	return reader_over(reading->window + skipped, reading->window_bytes - skipped);
}

static bool add_code(struct reading *reading, uint64_t start, uint64_t size, uint64_t stamp,
		     const char *name)
{
	struct jit_dump *dump = reading->dump;
	if (size == 0 || size > CODE_MAX_BYTES || start > UINT64_MAX - size)
		return true;
	/* A stamp outside the process's life is from some other clock. */
	uint64_t ts_ns = stamp + reading->process->boot_minus_monotonic_ns;
	dump->is_timeless |= ts_ns < clock_minus(reading->process->start_ns, CLOCK_SLACK_NS) ||
			     clock_minus(ts_ns, CLOCK_SLACK_NS) > reading->written_ns;
	if (!array_reserve(dump->codes, dump->capacity, dump->n_codes + 1))
		return false;
	dump->codes[dump->n_codes] =
		(struct jit_code){ start, start + size, ts_ns, dump->n_codes, name };
	dump->n_codes++;
	return true;
}

/* These give false when memory is out. A record whose code is not written yet still counts. */
static bool read_load(struct reading *reading, struct reader body, uint64_t stamp, bool is_whole)
{
	reader_bytes(&body, 16); /* pid, tid, and the address again */
	uint64_t start = reader_u64(&body), size = reader_u64(&body), index = reader_u64(&body);
	if (reader_failed(&body))
		return true;

	size_t room = MIN(reader_left(&body), NAME_MAX_BYTES);
	size_t length = strnlen((const char *)body.at, room);
	if (length == 0 || (length == reader_left(&body) && !is_whole))
		return add_code(reading, start, size, stamp, NULL);
	const struct interned *name = interner_add(&reading->dump->names, body.at, length, NULL);
	return name && id_map_put(&reading->names, index, (void *)name->bytes) &&
	       add_code(reading, start, size, stamp, name->bytes);
}

static bool read_move(struct reading *reading, struct reader body, uint64_t stamp)
{
	reader_bytes(&body, 16);
	uint64_t from = reader_u64(&body), to = reader_u64(&body), size = reader_u64(&body);
	const char *name = id_map_get(&reading->names, reader_u64(&body));
	return reader_failed(&body) || (add_code(reading, from, size, stamp, NULL) &&
					add_code(reading, to, size, stamp, name));
}

static const char *read_records(struct reading *reading, uint64_t offset)
{
	for (size_t n_records = 0; offset < reading->file_bytes; n_records++) {
		struct reader record = bytes_at(reading, offset);
		uint32_t kind = reader_u32(&record), size = reader_u32(&record);
		uint64_t stamp = reader_u64(&record);
		if (reader_failed(&record))
			break;
		/* What cannot be read may have replaced any of what came before. */
		if (size < RECORD_HEAD_BYTES)
			return "is damaged";
		if (n_records == JIT_DUMP_RECORDS_MAX ||
		    reading->dump->names.size_bytes > JIT_DUMP_NAMES_MAX_BYTES)
			return "has more than 4 million records, or 128 MiB of names";

		bool is_whole = size <= reading->file_bytes - offset;
		struct reader body =
			reader_slice(&record, MIN(size - RECORD_HEAD_BYTES, reader_left(&record)));
		if ((kind == RECORD_LOAD && !read_load(reading, body, stamp, is_whole)) ||
		    (kind == RECORD_MOVE && !read_move(reading, body, stamp)))
			return "does not fit in memory";
		offset += size;
	}
	return NULL;
}

static const char *read_file(struct reading *reading)
{
	if (reading->file_bytes > JIT_DUMP_MAX_BYTES)
		return "is larger than 4 GiB";
	if (reading->file_bytes < HEADER_BYTES)
		return NULL; /* its runtime has yet to flush it */
	reading->window = malloc(WINDOW_BYTES);
	if (!reading->window)
		return "does not fit in memory";

	struct reader header = bytes_at(reading, 0);
	uint32_t magic = reader_u32(&header), version = reader_u32(&header);
	uint32_t header_bytes = reader_u32(&header);
	reader_bytes(&header, 8); /* the architecture */
	uint32_t pid = reader_u32(&header);
	reader_u64(&header); /* a time, for which runtimes use different clocks */
	reading->dump->is_timeless = reader_u64(&header) & FLAG_ARCH_TIMESTAMP;
	if (magic != MAGIC || version < 1 || version > 2 || header_bytes < HEADER_BYTES)
		return "is not a little-endian jitdump of version 1 or 2";
	if (pid != (uint32_t)reading->process->own_pid)
		return "is of another process";
	return read_records(reading, header_bytes);
}

static int compare_codes(const void *left, const void *right)
{
	const struct jit_code *a = left, *b = right;
	return COMPARE(a->start, b->start) ?: COMPARE(a->reach, b->reach);
}

const char *jit_dump_read(struct jit_dump *dump, int fd, const struct jit_process *process)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return "cannot be read";
	_cleanup_(reading_deinit) struct reading reading = {
		dump,
		process,
		fd,
		(uint64_t)status.st_size,
		clock_minus(elf_file_mtime_ns(&status), process->realtime_minus_boot_ns),
	};
	const char *fault = read_file(&reading);
	if (fault)
		jit_dump_deinit(dump);

	/* A move that overlaps itself leaves, and then arrives, with one stamp. */
	for (size_t i = 1; i < dump->n_codes; i++)
		if (!dump->codes[i - 1].name &&
		    dump->codes[i - 1].since_ns == dump->codes[i].since_ns)
			dump->codes[i - 1].since_ns--;
	if (dump->n_codes)
		qsort(dump->codes, dump->n_codes, sizeof(*dump->codes), compare_codes);
	for (size_t i = 0; i < dump->n_codes; i++)
		dump->codes[i].reach = MAX(dump->codes[i].end, i ? dump->codes[i - 1].reach : 0);
	return fault;
}

/* Of the codes at one address. */
struct occupants {
	const struct jit_code *present, *next;
	const char *only_name;
	bool is_known, is_disputed;
};

static void add_occupant(struct occupants *found, const struct jit_code *code, uint64_t ts_ns,
			 bool is_timeless)
{
	found->is_known = true;
	if (is_timeless) {
		found->is_disputed |=
			code->name && found->only_name && code->name != found->only_name;
		found->only_name = code->name ?: found->only_name;
	} else if (code->since_ns > ts_ns) {
		if (!found->next || code->since_ns < found->next->since_ns)
			found->next = code;
	} else if (!found->present || code->since_ns > found->present->since_ns) {
		found->present = code;
		found->is_disputed = false;
	} else if (code->since_ns == found->present->since_ns) {
		found->is_disputed |= code->name != found->present->name;
	}
}

bool jit_dump_find(const struct jit_dump *dump, uint64_t address, uint64_t ts_ns,
		   struct timed_name *ret)
{
	*ret = (struct timed_name){ .valid = TIME_RANGE_ALL };
	struct occupants found = { 0 };
	size_t n = count_leading(i, dump->n_codes, dump->codes[i].start <= address);
	for (size_t i = n; i-- > 0 && dump->codes[i].reach > address;) {
		if (n - i > PASSED_MAX)
			return true;
		if (dump->codes[i].end > address)
			add_occupant(&found, &dump->codes[i], ts_ns, dump->is_timeless);
	}

	ret->name = found.present ? found.present->name : found.only_name;
	if (found.is_disputed)
		ret->name = NULL;
	if (found.present)
		ret->valid.from_ns = found.present->since_ns;
	if (found.next)
		ret->valid.to_ns = found.next->since_ns;

	if (ret->name && found.next && found.next->name && found.next->name != ret->name) {
		uint64_t doubt_ns =
			MAX(clock_minus(ret->valid.to_ns, LOGGED_WITHIN_NS), ret->valid.from_ns);
		if (ts_ns < doubt_ns)
			ret->valid.to_ns = doubt_ns;
		else
			*ret = (struct timed_name){ NULL, { doubt_ns, ret->valid.to_ns } };
	}
	return found.is_known;
}
