#include "daemon/perf/moved_code.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/elf/segments.h"

/* All of a large program would have to come from the disk, which the copy has made idle. */
#define BLOCKS_COMPARED 64
#define BLOCK_BYTES KIB

bool moved_code_may_be_at(const char *path)
{
	/* A memfd, and the file that libhugetlbfs makes, show as deleted. */
	return mapping_kind_of(path) == MODULE_JIT || text_ends_with(path, MAPPING_DELETED);
}

void moved_code_suspect(struct mapping *copy, struct mapping *other)
{
	/* One copy is reported again when it is made read-only. */
	if (other && (other->original || other->suspects[0]))
		other = other->original ? other->original : other->suspects[0];
	if (!copy || !other || other->module.kind != MODULE_FILE)
		return;
	array_foreach(slot, copy->suspects) {
		if (!*slot) {
			*slot = mapping_ref(other);
			return;
		}
	}
}

static bool bytes_agree(int32_t pid, int file_fd, const struct mapping_origin *range)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	_cleanup_close_ int memory_fd = open(path, O_RDONLY | O_CLOEXEC);
	size_t size = MIN(range->size, BLOCK_BYTES);
	for (uint64_t i = 0; i < BLOCKS_COMPARED; i++) {
		uint8_t in_memory[BLOCK_BYTES], in_file[BLOCK_BYTES];
		uint64_t at = (range->size - size) * i / (BLOCKS_COMPARED - 1);
		if (fd_read_at(memory_fd, in_memory, size, range->start + at) < 0 ||
		    fd_read_at(file_fd, in_file, size, range->offset + at) < 0 ||
		    memcmp(in_memory, in_file, size) != 0)
			return false;
	}
	return true;
}

/* It goes to a job, and comes back with the part of the copy that is the file's code, if any. */
struct proof {
	uint64_t copy_start, copy_bytes;
	struct mapping_origin range;
	bool holds;
};

/* The part of the copy that is the file's code, if the file was loaded `bias` from its addresses.
 */
static bool find_code(struct proof *proof, const struct segments *segments, uint64_t bias)
{
	struct mapping_origin *ret = &proof->range;
	for (size_t i = 0; i < segments->n_items; i++) {
		const Elf64_Phdr *code = &segments->items[i];
		uint64_t start = MAX(code->p_vaddr + bias, proof->copy_start);
		uint64_t end = MIN(code->p_vaddr + bias + code->p_filesz,
				   proof->copy_start + proof->copy_bytes);
		if (!segment_is_code(code) || start >= end)
			continue;
		ret->start = start;
		ret->size = end - start;
		ret->offset = start - bias - code->p_vaddr + code->p_offset;
		return true;
	}
	return false;
}

static void compare(const struct mapped_file *file, void *data)
{
	struct proof *proof = data;
	const struct mapping *suspect = file->mapping;
	struct segments segments;
	segments_read(file->fd, &segments);

	/* Segments may share a page of the file, so the suspect may be any of several. */
	uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE), offset = suspect->module.map_offset;
	for (size_t i = 0; i < segments.n_items && !proof->holds; i++) {
		const Elf64_Phdr *own = &segments.items[i];
		uint64_t bias = suspect->start - (offset - own->p_offset + own->p_vaddr);
		proof->holds = own->p_type == PT_LOAD && offset >= (own->p_offset & -page_bytes) &&
			       offset < own->p_offset + own->p_filesz &&
			       find_code(proof, &segments, bias) &&
			       bytes_agree(file->pid, file->fd, &proof->range);
	}
}

static struct mapping *prove(const struct mapping *copy, struct mapping *suspect, int32_t pid)
{
	mapping_identify(suspect, pid);
	struct proof proof = { copy->start,
			       copy->size,
			       { .inode = suspect->inode,
				 .path = suspect->path,
				 .realtime_ns = suspect->realtime_ns,
				 .device = suspect->device,
				 .files = suspect->files } };
	if (!suspect->is_identified || suspect->module.kind != MODULE_FILE ||
	    !mapping_examine(suspect, pid, compare, &proof, sizeof(proof)) || !proof.holds)
		return NULL;

	struct mapping *original = mapping_new(&proof.range);
	if (original) {
		original->module = suspect->module;
		original->module.map_offset = proof.range.offset;
		original->module.map_bytes = proof.range.size;
		original->is_identified = true;
	}
	return original;
}

struct mapping *moved_code_origin(struct mapping *mapping, int32_t pid, uint64_t address)
{
	array_foreach(suspect, mapping->suspects) {
		if (*suspect && !mapping->original)
			mapping->original = prove(mapping, *suspect, pid);
		mapping_unref(take_ptr(*suspect));
	}
	struct mapping *original = mapping->original;
	return original && address - original->start < original->size ? original : mapping;
}
