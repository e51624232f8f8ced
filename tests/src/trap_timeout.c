/* Preloaded into OpenSM. ibsim drops every TrapRepress and has no timeouts, so OpenSM would wait for ever after
 * sending a trap. This sends the trap, and reports the failure that the kernel would report a little later. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>

enum { CLASS = 1, METHOD = 3, LID_ROUTED = 0x01, TRAP = 0x05 };

unsigned char *umad_get_mad(void *umad);

int umad_send(int port, int agent, void *umad, int length, int timeout, int retries)
{
	__typeof__(umad_send) *send = dlsym(RTLD_NEXT, "umad_send");
	const unsigned char *mad = umad_get_mad(umad);
	int is_trap = mad[CLASS] == LID_ROUTED && mad[METHOD] == TRAP;
	int result = send(port, agent, umad, length, timeout, retries);

	return is_trap ? -ETIMEDOUT : result;
}
