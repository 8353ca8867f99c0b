/* Address spaces over time, recognising mapped files, and the store of binaries. */
#include <limits.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/elf/elf_file.h"
#include "daemon/perf/binary_store.h"
#include "daemon/perf/processes.h"
#include "tests/unit/unit.h"

/* Above any real pid. */
#define PARENT 5000000
#define CHILD 5000001

static void regions_agree_with_a_page_table(void **state)
{
	enum {
		N_PAGES = 64
	};
	struct mapping *pages[N_PAGES] = { 0 }, *held_pages[N_PAGES] = { 0 };
	struct address_space *space = NULL, *held = NULL;
	uint64_t seed = 1;
	for (int step = 0; step < 2000; step++) {
		uint64_t start = random_next(&seed) % N_PAGES;
		uint64_t end = start + 1 + random_next(&seed) % MIN(N_PAGES - start, 12);
		_cleanup_(mapping_unrefp) struct mapping *mapping =
			step % 5 ? mapping_new(&(struct mapping_origin){ .path = "/lib" }) : NULL;
		address_space_map(&space, start, end, mapping);
		for (uint64_t page = start; page < end; page++)
			pages[page] = mapping;

		for (uint64_t page = 0; page < N_PAGES; page++) {
			assert_ptr_equal(address_space_find(space, page), pages[page]);
			assert_ptr_equal(address_space_find(held, page), held_pages[page]);
		}
		if (step % 7 == 0) {
			address_space_unref(held);
			held = address_space_ref(space);
			memcpy(held_pages, pages, sizeof(pages));
		}
	}
	address_space_unref(space);
	address_space_unref(held);
}

static void look_ahead(void *owner, record_visitor *visit, void *userdata)
{
	if (owner)
		visit(userdata, owner);
}

static struct perf_record mmap_record(int32_t pid, uint64_t start, const char *path)
{
	return (struct perf_record){ .type = PERF_RECORD_MMAP2,
				     .pid = pid,
				     .mmap = { .start = start, .size = 0x1000, .path = path } };
}

static void map(struct processes *processes, int32_t pid, const char *path)
{
	struct perf_record record = mmap_record(pid, 0x1000, path);
	processes_apply(processes, &record);
}

static void exec(struct processes *processes, int32_t pid)
{
	processes_apply(processes, &(struct perf_record){
					   .type = PERF_RECORD_COMM, .pid = pid, .is_exec = true });
}

static void spawn(struct processes *processes, int32_t parent, int32_t pid)
{
	processes_apply(processes, &(struct perf_record){ .type = PERF_RECORD_FORK,
							  .pid = pid,
							  .parent_pid = parent });
}

static const char *path_at(struct processes *processes, int32_t pid, uint64_t address)
{
	const struct process *process = processes_find(processes, pid, pid, 0);
	const struct mapping *mapping =
		process ? address_space_find(process->space, address) : NULL;
	return mapping ? mapping->path : "";
}

static void fork_exec_and_pid_reuse_are_followed(void **state)
{
	_cleanup_(processes_deinit) struct processes processes = { .look_ahead = look_ahead };
	exec(&processes, PARENT);
	map(&processes, PARENT, "/shell (deleted)");
	spawn(&processes, PARENT, CHILD);
	spawn(&processes, CHILD, CHILD); /* a thread */
	assert_string_equal(path_at(&processes, CHILD, 0x1000), "/shell");

	exec(&processes, CHILD);
	assert_string_equal(path_at(&processes, CHILD, 0x1000), "");
	map(&processes, CHILD, "/program");
	assert_string_equal(path_at(&processes, CHILD, 0x1000), "/program");
	assert_string_equal(path_at(&processes, PARENT, 0x1000), "/shell");

	spawn(&processes, PARENT, CHILD);
	assert_string_equal(path_at(&processes, CHILD, 0x1000), "/shell");

	processes_forget(&processes, 1);
	assert_string_equal(path_at(&processes, PARENT, 0x1000), "");
}

static void proc_is_not_believed_about_what_changed_after_the_sample(void **state)
{
	uint64_t code = (uintptr_t)&look_ahead;
	struct {
		struct perf_record later;
		bool is_known;
	} cases[] = {
		{ mmap_record(getpid(), 0x1000, "/elsewhere"), true },
		{ mmap_record(PARENT, code, "/another process's"), true },
		{ mmap_record(getpid(), code, "/there"), false },
		{ { .type = PERF_RECORD_COMM, .pid = getpid(), .is_exec = true }, false },
		{ { .type = PERF_RECORD_FORK, .pid = getpid(), .parent_pid = PARENT }, false },
		{ { .type = RECORD_RING_FULL }, false },
	};
	array_foreach(row, cases) {
		_cleanup_(processes_deinit) struct processes processes = { look_ahead,
									   &row->later };
		const char *path = path_at(&processes, getpid(), code);
		assert_int_equal(strstr(path, "test_perf_mappings") != NULL, row->is_known);

		/* A later sample has it read again. */
		processes.owner = NULL;
		const struct process *process =
			processes_find(&processes, getpid(), getpid(), UINT64_MAX);
		if (row->later.type != PERF_RECORD_MMAP2)
			assert_non_null(address_space_find(process->space, code));
	}
}

static void mappings_do_not_grow_without_limit(void **state)
{
	_cleanup_(processes_deinit) struct processes processes = { .look_ahead = look_ahead };
	char path[4000] = "";
	memset(path, '/', sizeof(path) - 1);
	const int32_t n_processes = PROCESSES_MAX_BYTES / (100 * sizeof(path)) * 5 / 4;
	for (int32_t pid = PARENT; pid < PARENT + n_processes; pid++) {
		for (uint64_t i = 0; i < 100; i++) {
			struct perf_record record = mmap_record(pid, i << 12, path);
			processes_apply(&processes, &record);
		}
	}
	assert_in_range(processes.by_pid.n_used, 1, n_processes / 2);
}

static int make_folder(void **state)
{
	*state = mkdtemp(strdup("/tmp/tracedd-test-XXXXXX"));
	return *state ? 0 : -1;
}

static void remove_below(int parent_fd, const char *name)
{
	_cleanup_(closedirp) DIR *dir = file_open_dir(parent_fd, name);
	for (struct dirent *entry; dir && (entry = readdir(dir));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			remove_below(dirfd(dir), entry->d_name);
	unlinkat(parent_fd, name, dir ? AT_REMOVEDIR : 0);
}

static int remove_folder(void **state)
{
	remove_below(AT_FDCWD, *state);
	free(*state);
	return 0;
}

/* An ELF file of `size` bytes whose build id is the one byte `id`. */
static int make_binary(const char *path, uint8_t id, off_t size)
{
	struct {
		Elf64_Ehdr header;
		Elf64_Phdr segment;
		Elf64_Nhdr note;
		char name[4], id[4];
	} image = {
		.header = { .e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB },
			    .e_phoff = sizeof(Elf64_Ehdr),
			    .e_phnum = 1 },
		.segment = { .p_type = PT_NOTE,
			     .p_offset = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr),
			     .p_filesz = sizeof(Elf64_Nhdr) + 8 },
		.note = { 4, 1, NT_GNU_BUILD_ID },
		.name = "GNU",
		.id = { (char)id },
	};
	int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	assert_int_equal(fd_write_all(fd, &image, sizeof(image)), 0);
	assert_int_equal(ftruncate(fd, size), 0);
	return fd;
}

static uint8_t id_found(struct mapping_origin origin)
{
	_cleanup_(mapping_unrefp) struct mapping *mapping = mapping_new(&origin);
	mapping_identify(mapping, PARENT);
	return mapping->module.id.bytes[0];
}

static void a_file_of_a_process_that_has_gone_must_be_unchanged(void **state)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/app", (char *)*state);
	_cleanup_close_ int fd = make_binary(path, 42, 4096);
	struct stat status;
	assert_int_equal(fstat(fd, &status), 0);

	struct mapping_origin origin = { .size = 4096,
					 .inode = status.st_ino,
					 .path = path,
					 .realtime_ns = clock_read_ns(CLOCK_REALTIME) + NS_PER_S };
	assert_int_equal(id_found(origin), 42);
	origin.inode++;
	assert_int_equal(id_found(origin), 0);
	origin.inode--;
	origin.realtime_ns -= 3600 * NS_PER_S;
	assert_int_equal(id_found(origin), 0);
}

static void keep(const char *folder, uint8_t id, off_t size)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/app", folder);
	sd_event *loop = NULL;
	struct jobs *jobs = NULL;
	assert_true(sd_event_new(&loop) >= 0);
	assert_ok(jobs_new(loop, &jobs, &err));
	struct binary_store *store = binary_store_new(jobs, folder, 10000);
	struct build_id build_id = build_id_from(&id, 1);
	assert_true(binary_store_wants(store, &build_id));
	assert_true(binary_store_add(store, &build_id, make_binary(path, id, size)));
	assert_false(binary_store_wants(store, &build_id));
	binary_store_free(store);
	jobs_free(jobs);
	sd_event_unref(loop);
}

/* Whether it is kept. If it is, it is now as old as given. */
static bool age(const char *folder, uint8_t id, time_t seconds)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/" BINARY_STORE_FOLDER "/%02x", folder, id);
	struct timespec then = { .tv_sec = time(NULL) - seconds };
	return utimensat(AT_FDCWD, path, (struct timespec[]){ then, then }, 0) == 0;
}

static void the_store_drops_what_was_sampled_longest_ago(void **state)
{
	const char *folder = *state;
	keep(folder, 1, 4000);
	keep(folder, 2, 4000);
	assert_true(age(folder, 1, 200) && age(folder, 2, 100));
	keep(folder, 1, 4000);
	keep(folder, 3, 4000);
	keep(folder, 4, 10001);
	assert_true(age(folder, 1, 0) && age(folder, 3, 0));
	assert_false(age(folder, 2, 0) || age(folder, 4, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(regions_agree_with_a_page_table),
		cmocka_unit_test(mappings_do_not_grow_without_limit),
		cmocka_unit_test(fork_exec_and_pid_reuse_are_followed),
		cmocka_unit_test(proc_is_not_believed_about_what_changed_after_the_sample),
		cmocka_unit_test_setup_teardown(a_file_of_a_process_that_has_gone_must_be_unchanged,
						make_folder, remove_folder),
		cmocka_unit_test_setup_teardown(the_store_drops_what_was_sampled_longest_ago,
						make_folder, remove_folder),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
