/* A control request, through every check that the daemon makes before it touches the kernel. */
#include <sys/socket.h>

#include "common/control/frame.h"
#include "common/control/session_options.h"
#include "daemon/session/policy.h"
#include "daemon/store/spool.h"

#define EVENTS \
	"sched:sched_switch\nsched:sched_waking\ntask:task_newtask\nraw_syscalls:sys_enter\n" \
	"kprobes:theirs\noom:mark_victim\n"

static void check_spec(const Tracedd__SessionSpec *spec)
{
	struct error err;
	if (!spec || session_spec_check(spec, &err) < 0)
		return;
	assert(!strchr(spec->name, '/'));

	_cleanup_buffer_ struct buffer text = { 0 };
	session_spec_describe(spec, &text);
	_cleanup_(event_set_deinit) struct event_set selection = { 0 };
	if (event_set_init_from(&selection, EVENTS, &err) == 0 &&
	    event_set_add_spec(&selection, spec, &err) == 0)
		assert(!spec->cmdlines || policy_find_sensitive(spec, &selection));
}

/* As the bytes of a stream, length and all. */
static void receive(const uint8_t *bytes, size_t size)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
		return;
	_cleanup_(frame_deinit) struct frame frame = { 0 };
	if (write(ends[0], bytes, size) >= 0 &&
	    frame_receive(&frame, ends[1], CONTROL_REQUEST_MAX_BYTES, NULL) > 0)
		message_free(frame_unpack(&frame, &tracedd__request__descriptor));
	close(ends[0]);
	close(ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	if (size > 0 && bytes[0] == 0) {
		receive(bytes + 1, size - 1);
		return 0;
	}

	_cleanup_message_ Tracedd__Request *request = tracedd__request__unpack(NULL, size, bytes);
	if (request && request->command_case == TRACEDD__REQUEST__COMMAND_RECORD)
		check_spec(request->record->spec);
	if (request && request->command_case == TRACEDD__REQUEST__COMMAND_START)
		check_spec(request->start->spec);
	if (request && request->command_case == TRACEDD__REQUEST__COMMAND_FETCH &&
	    spool_id_is_valid(request->fetch->id))
		assert(request->fetch->id[0] != '.' && !strstr(request->fetch->id, "/."));
	return 0;
}
