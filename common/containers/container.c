#include "common/containers/container.h"

#include <stdio.h>

#include "common/base/text.h"

void container_offer_text(struct container *container, char *member, size_t member_bytes,
			  const char *text)
{
	if (*member || !text || strnlen(text, member_bytes) == member_bytes)
		return;
	for (const unsigned char *at = (const unsigned char *)text; *at; at++)
		if (*at <= ' ' || *at > '~' || (*at == '/' && member != container->image))
			return;
	text_copy(member, member_bytes, text);
}

struct packed_container container_pack(const struct container *container)
{
	struct packed_container packed;
	snprintf(packed.text, sizeof(packed.text), "%s %s %s %s %s", container->name,
		 container->image, container->pod, container->namespace, container->runtime);
	return packed;
}

static void take_word(const char **packed, char *ret, size_t ret_bytes)
{
	size_t length = strcspn(*packed, " ");
	text_copy(ret, MIN(ret_bytes, length + 1), *packed);
	*packed += length + ((*packed)[length] == ' ');
}

void container_unpack(const char *packed, struct container *ret)
{
	packed = packed ?: "";
	take_word(&packed, ret->name, sizeof(ret->name));
	take_word(&packed, ret->image, sizeof(ret->image));
	take_word(&packed, ret->pod, sizeof(ret->pod));
	take_word(&packed, ret->namespace, sizeof(ret->namespace));
	take_word(&packed, ret->runtime, sizeof(ret->runtime));
}
