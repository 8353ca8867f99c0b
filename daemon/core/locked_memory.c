#include "daemon/core/locked_memory.h"

#include <link.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* With the program itself, whose name is empty. */
static const char *const saving_libraries[] = {
	"/libc.so", "/libzstd.so", "/libprotobuf-c.so", "/libdeflate.so", "/libjson-c.so",
};

static int lock_code(struct dl_phdr_info *object, size_t size, void *userdata)
{
	bool is_needed = !object->dlpi_name[0];
	array_foreach(name, saving_libraries)
		is_needed |= strstr(object->dlpi_name, *name) != NULL;
	for (size_t i = 0; is_needed && i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
			/* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives a number. */
			mlock((void *)(object->dlpi_addr + segment->p_vaddr), segment->p_filesz);
	}
	return 0;
}

int memory_lock(struct error *err)
{
	/* Under a limit, later allocations would fail. With one of 0, only the capability will do.
	 */
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur != RLIM_INFINITY)
		setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0, limit.rlim_max });
	int r = mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) < 0 ? -errno : 0;
	setrlimit(RLIMIT_MEMLOCK, &limit);
	if (r < 0)
		return error_cure(err, error_set(err, r, "locking its memory"),
				  "it takes CAP_IPC_LOCK");
	dl_iterate_phdr(lock_code, NULL);
	return 0;
}

/* The kernel refuses to drop pages that are locked. There is one arena, and it ends at the break.
 */
void memory_trim(bool is_locked)
{
	char *start = (char *)sbrk(0) - mallinfo2().arena;
	if (is_locked)
		munlock(start, (size_t)((char *)sbrk(0) - start));
	malloc_trim(0);
	if (is_locked)
		mlock2(start, (size_t)((char *)sbrk(0) - start), MLOCK_ONFAULT);
}
