#include "common/kernel/socket_address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

struct socket_address socket_address_format(int family, const void *address, uint16_t port)
{
	/* So that both ends of a connection are spelt alike, where only one is an IPv6 socket. */
	static const uint8_t mapped[12] = { [10] = 0xff, [11] = 0xff };
	if (family == AF_INET6 && memcmp(address, mapped, sizeof(mapped)) == 0) {
		family = AF_INET;
		address = (const uint8_t *)address + sizeof(mapped);
	}

	struct socket_address result = { "" };
	char host[INET6_ADDRSTRLEN];
	if (port && inet_ntop(family, address, host, sizeof(host)))
		snprintf(result.text, sizeof(result.text), family == AF_INET ? "%s:%u" : "[%s]:%u",
			 host, ntohs(port));
	return result;
}
