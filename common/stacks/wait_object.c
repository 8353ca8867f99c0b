#include "common/stacks/wait_object.h"

#include <inttypes.h>

#include "common/stacks/stack_set.h"

const char *object_kind_name(enum object_kind kind)
{
	static const char *const names[] = {
		[OBJECT_NONE] = "none",
		[OBJECT_FILE] = "file",
		[OBJECT_MAPPED_FILE] = "mapped-file",
		[OBJECT_BLOCK_DEVICE] = "block-device",
		[OBJECT_PIPE] = "pipe",
		[OBJECT_SOCKET] = "socket",
		[OBJECT_FUTEX] = "futex",
		[OBJECT_OTHER] = "other",
	};
	return names[(size_t)kind < ARRAY_SIZE(names) ? kind : OBJECT_OTHER];
}

void wait_object_describe(const struct stack_set *set, const struct wait_object *object,
			  struct buffer *out)
{
	const char *path = stack_set_text(set, object->texts[OBJECT_PATH]);
	const char *protocol = stack_set_text(set, object->texts[OBJECT_PROTOCOL]);
	const char *local = stack_set_text(set, object->texts[OBJECT_LOCAL]);
	const char *peer = stack_set_text(set, object->texts[OBJECT_PEER]);

	if (protocol && (peer || local || path))
		buffer_printf(out, "%s %s", protocol, peer ?: local ?: path);
	else if (protocol)
		buffer_printf(out, "%s socket %" PRIu64, protocol, object->id);
	else if (path)
		buffer_put_text(out, path);
	else if (object->kind == OBJECT_FUTEX)
		buffer_printf(out, "futex #%" PRIu64, object->id);
	else
		buffer_printf(out, "%s %" PRIu64, object_kind_name(object->kind), object->id);
}
