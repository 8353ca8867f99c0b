#include "daemon/core/locked_memory.h"

#include <link.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* What saves a trace. So does the program itself, whose name is empty. */
static const char *const saving_libraries[] = {
	"/libc.so", "/libzstd.so", "/libprotobuf-c.so", "/libdeflate.so", "/libjson-c.so",
};
/* Its code is large, and of the pages that a save needs, the start has used most. */
#define LOOP_LIBRARY "/libsystemd.so"

static bool is_for_saving(const struct dl_phdr_info *object)
{
	bool is_needed = !object->dlpi_name[0];
	array_foreach(name, saving_libraries)
		is_needed |= strstr(object->dlpi_name, *name) != NULL;
	return is_needed;
}

static void *page_of(const struct dl_phdr_info *object, size_t i)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives a number. */
	return (void *)((object->dlpi_addr + object->dlpi_phdr[i].p_vaddr) &
			-(uintptr_t)getpagesize());
}

/* The other libraries have done most of their work by now. A page that is used again comes back. */
static int drop_spent_code(struct dl_phdr_info *object, size_t size, void *userdata)
{
	if (is_for_saving(object) || strstr(object->dlpi_name, LOOP_LIBRARY) ||
	    object->dlpi_name[0] != '/')
		return 0;
	for (size_t i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_LOAD &&
		    !(object->dlpi_phdr[i].p_flags & PF_W))
			madvise(page_of(object, i), object->dlpi_phdr[i].p_filesz, MADV_DONTNEED);
	return 0;
}

static int lock_code(struct dl_phdr_info *object, size_t size, void *userdata)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_LOAD && object->dlpi_phdr[i].p_flags & PF_X &&
		    is_for_saving(object))
			mlock(page_of(object, i), object->dlpi_phdr[i].p_filesz);
	return 0;
}

int memory_lock(struct error *err)
{
	dl_iterate_phdr(drop_spent_code, NULL);

	/* Under a limit, later allocations would fail. Under 0, only the capability will do. */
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

/* The kernel will not drop locked pages. There is one arena, and it ends at the break. */
void memory_trim(bool is_locked)
{
	char *start = (char *)sbrk(0) - mallinfo2().arena;
	if (is_locked)
		munlock(start, (size_t)((char *)sbrk(0) - start));
	malloc_trim(0);
	if (is_locked)
		mlock2(start, (size_t)((char *)sbrk(0) - start), MLOCK_ONFAULT);
}
