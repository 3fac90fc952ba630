#ifndef SONO_BASE_OS_WINDOWS_ZEROMQ_H
#define SONO_BASE_OS_WINDOWS_ZEROMQ_H

/* Call it once, before shutting down any socket that ZeroMQ owns. */
void sono_zeromq_survive_shutdowns(void);

#endif
