#include "common/perf/perf_record.h"

#define HEADER_BYTES sizeof(struct perf_event_header)
#define KERNEL_BUILD_ID_BYTES 20

bool perf_record_next(struct reader *records, struct reader *ret)
{
	if (reader_left(records) == 0)
		return false;
	struct reader header = *records;
	reader_bytes(&header, offsetof(struct perf_event_header, size));
	size_t size = reader_u16(&header);
	if (size < HEADER_BYTES || size % sizeof(uint64_t) != 0)
		reader_fail(records);
	*ret = reader_slice(records, size);
	return !reader_failed(records);
}

uint64_t perf_record_time_ns(struct reader bytes)
{
	size_t size = reader_left(&bytes);
	uint32_t type = reader_u32(&bytes);
	bool leads = type == PERF_RECORD_SAMPLE || type == RECORD_WAIT;
	/* After the header and the two ids, or last. */
	size_t offset = leads ? HEADER_BYTES + 2 * sizeof(uint32_t) : size - sizeof(uint64_t);
	reader_bytes(&bytes, offset - sizeof(type));
	return reader_u64(&bytes);
}

static const uint64_t *read_words(struct reader *r, uint64_t n)
{
	uint64_t size = n <= UINT16_MAX ? n * sizeof(uint64_t) : UINT64_MAX;
	return (const void *)reader_bytes(r, size);
}

/* A call chain is the kernel's part and then the user's, each behind a marker. */
static void split_chain(struct perf_record *record, const uint64_t *chain, size_t n)
{
	struct addresses *part = NULL;
	for (size_t i = 0; i < n; i++) {
		if (chain[i] < PERF_CONTEXT_MAX) {
			if (part)
				part->n++;
			continue;
		}
		part = chain[i] == PERF_CONTEXT_KERNEL ? &record->sample.kernel
		       : chain[i] == PERF_CONTEXT_USER ? &record->sample.user
						       : NULL;
		if (part)
			*part = (struct addresses){ .items = chain + i + 1 };
	}
}

static void parse_sample(struct reader *r, uint16_t misc, bool with_dwarf,
			 struct perf_record *record)
{
	record->sample.in_kernel = (misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
	reader_u64(r); /* the time */
	record->sample.period = reader_u64(r);
	uint64_t n = reader_u64(r);
	const uint64_t *chain = read_words(r, n);
	if (chain)
		split_chain(record, chain, n);
	if (!with_dwarf)
		return;

	uint64_t abi = reader_u64(r);
	record->sample.is_native = abi == PERF_SAMPLE_REGS_ABI_64;
	if (abi != PERF_SAMPLE_REGS_ABI_NONE)
		record->sample.registers = read_words(r, UNWIND_REGISTERS);
	uint64_t room_bytes = reader_u64(r);
	struct reader room = reader_slice(r, room_bytes);
	record->sample.stack = reader_slice(&room, room_bytes ? reader_u64(r) : 0);
	if (reader_failed(&room))
		reader_fail(r);
}

static void parse_mmap(struct reader *r, uint16_t misc, struct perf_record *record)
{
	record->mmap.start = reader_u64(r);
	record->mmap.size = reader_u64(r);
	record->mmap.offset = reader_u64(r);

	struct reader identity = reader_slice(r, 4 + KERNEL_BUILD_ID_BYTES);
	size_t id_bytes = reader_u32(&identity) & UINT8_MAX;
	if ((misc & PERF_RECORD_MISC_MMAP_BUILD_ID) && id_bytes <= KERNEL_BUILD_ID_BYTES &&
	    !reader_failed(&identity)) {
		record->mmap.id = build_id_from(identity.at, id_bytes);
	} else {
		reader_u32(&identity); /* the rest of the device's number */
		record->mmap.inode = reader_u64(&identity);
	}

	reader_u64(r); /* protection and flags */
	record->mmap.path = reader_string(r);
	if (record->mmap.size == 0 || record->mmap.size > UINT64_MAX - record->mmap.start)
		reader_fail(r);
}

static void parse_wait(struct reader *r, struct perf_record *record)
{
	const struct sleep_record *wait = (const void *)reader_bytes(r, sizeof(*wait));
	if (!wait)
		return;
	record->wait.fixed = wait;
	for (size_t i = 0; i < SLEEP_STACKS; i++)
		record->wait.stacks[i] =
			(struct addresses){ read_words(r, wait->n_frames[i]), wait->n_frames[i] };
	record->wait.path = reader_slice(r, wait->path_bytes);
	if (wait->n_frames[SLEEPER_KERNEL] > SLEEP_KERNEL_DEPTH)
		reader_fail(r);
	record->pid = wait->pid;
	record->tid = wait->tid;
}

static void parse_ids(struct reader *r, struct perf_record *record)
{
	record->pid = (int32_t)reader_u32(r);
	record->tid = (int32_t)reader_u32(r);
}

bool perf_record_parse(struct reader bytes, bool with_dwarf, struct perf_record *ret)
{
	memset(ret, 0, sizeof(*ret));
	ret->time_ns = perf_record_time_ns(bytes);
	struct reader *r = &bytes;
	ret->type = reader_u32(r);
	uint16_t misc = reader_u16(r);
	reader_u16(r);

	switch (ret->type) {
	case PERF_RECORD_SAMPLE:
		parse_ids(r, ret);
		parse_sample(r, misc, with_dwarf, ret);
		break;
	case PERF_RECORD_MMAP2:
		parse_ids(r, ret);
		parse_mmap(r, misc, ret);
		break;
	case PERF_RECORD_COMM:
		parse_ids(r, ret);
		ret->is_exec = misc & PERF_RECORD_MISC_COMM_EXEC;
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		ret->pid = (int32_t)reader_u32(r);
		ret->parent_pid = (int32_t)reader_u32(r);
		ret->tid = (int32_t)reader_u32(r);
		break;
	case PERF_RECORD_LOST:
		reader_u64(r); /* the event's id */
		ret->n_lost = reader_u64(r);
		break;
	case RECORD_WAIT:
		parse_wait(r, ret);
		break;
	}
	return !reader_failed(r);
}

void perf_record_registers(const struct perf_record *record, uint64_t ret[UNWIND_REGISTERS])
{
	for (unsigned i = 0; i < UNWIND_REGISTERS; i++)
		ret[UNWIND_PERF_ORDER(i)] = record->sample.registers[i];
}
