#include "client/symbols/borrower.h"

#include <sys/socket.h>

#include "client/symbols/binary_search.h"
#include "common/base/file.h"
#include "common/base/text.h"

/* After that many, the daemon is taken to be held up for good. */
#define UNANSWERED_MAX 2

bool borrower_is_wanted(void)
{
	return getenv(LOAN_VARIABLE) != NULL;
}

/* False if no answer came. */
static bool receive(struct loan *ret, int *ret_fd)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { 0 };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ ret, sizeof(*ret) },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	if (recvmsg(LOAN_SOCKET_FD, &message, MSG_CMSG_CLOEXEC) != sizeof(*ret))
		return false;
	if (CMSG_FIRSTHDR(&message))
		memcpy(ret_fd, CMSG_DATA(&control.header), sizeof(*ret_fd));
	return true;
}

/* Gives a descriptor, or -1. `module` may be NULL. */
static int borrow(struct borrower *borrower, enum loan_kind kind, const struct module *module,
		  struct loan *ret)
{
	struct loan_request request = { ++borrower->n_requests, kind };
	if (module) {
		request.module = *module;
		text_copy(request.path, sizeof(request.path), module_path(module));
	}
	if (borrower->n_unanswered >= UNANSWERED_MAX ||
	    write(LOAN_SOCKET_FD, &request, sizeof(request)) != sizeof(request))
		return -1;

	for (;;) {
		_cleanup_close_ int fd = -1;
		if (!receive(ret, &fd))
			break;
		if (ret->serial == request.serial)
			return take_fd(fd);
	}
	borrower->n_unanswered++;
	return -1;
}

void borrow_binary(struct borrower *borrower, const struct module *module, struct binary *binary)
{
	static const enum loan_kind kinds[] = { LOAN_BINARY, LOAN_DEBUG_FILE };
	array_foreach(kind, kinds) {
		struct loan loan;
		_cleanup_close_ int fd =
			binary_is_complete(binary) ? -1 : borrow(borrower, *kind, module, &loan);
		struct build_id id = fd >= 0 ? build_id_read(fd) : (struct build_id){ 0 };
		if (fd >= 0 && build_id_equal(&id, &module->id) && binary_code_agrees(module, fd))
			binary_add_file(binary, fd);
	}
}

void borrow_jit_names(struct borrower *borrower, const struct module *module,
		      struct jit_names *names, struct address_key *ret_key)
{
	_cleanup_buffer_ struct buffer warning = { 0 };
	for (enum jit_file_kind kind = 0; kind < JIT_FILE_KINDS; kind++) {
		struct loan loan;
		_cleanup_close_ int fd = borrow(borrower, (enum loan_kind)kind, module, &loan);
		if (fd < 0)
			continue;
		*ret_key = loan.key;
		loan.process.runtime = module->runtime;
		jit_names_read(names, kind, fd, &loan.process, &warning);
	}
}

void borrow_notes(struct borrower *borrower, struct name_book *book)
{
	struct loan loan;
	struct stat status;
	_cleanup_close_ int fd = borrow(borrower, LOAN_NOTES, NULL, &loan);
	if (fd < 0 || fstat(fd, &status) < 0)
		return;
	_cleanup_free_ void *bytes = malloc((size_t)status.st_size + 1);
	if (bytes && fd_read_at(fd, bytes, (size_t)status.st_size, 0) == 0)
		name_book_load(book, reader_over(bytes, (size_t)status.st_size));
}

void borrower_leave_notes(const struct name_book *book)
{
	_cleanup_buffer_ struct buffer notes = { 0 };
	name_book_put(book, LOAN_NOTES_MAX_BYTES, &notes);
	/* Notes that are cut short would hide those of later runs. */
	if (!notes.failed && notes.size <= LOAN_NOTES_MAX_BYTES &&
	    fd_write_all(LOAN_NOTES_FD, notes.data, notes.size) < 0)
		lseek(LOAN_NOTES_FD, 0, SEEK_SET);
}
