/* An IP socket's end as text. */
#pragma once

#include <netinet/in.h>

struct socket_address {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/* "10.0.0.1:80" or "[::1]:80". "" for another family, and without a port, which is big-endian. */
struct socket_address socket_address_format(int family, const void *address, uint16_t port);
