/*
 * A virtual InfiniBand adapter, for tests only. It moves packets between the kernel's queue pairs and a file,
 * and decides nothing: the simulator behind the file routes them, checks their keys, and says which events to
 * raise.
 */
#ifndef ADAPTER_H
#define ADAPTER_H

#include <rdma/ib_mad.h>
#include <rdma/ib_verbs.h>

#include "protocol.h"

#define MAX_SEND_PIECES 2

struct adapter {
    struct ib_device device;
    bool is_registered;

    /* Guards all below, and the adapter's queue pairs and completion queues. */
    spinlock_t lock;
    struct port_state port;
    struct list_head queue_pairs;
    u32 last_queue_pair;
    struct list_head outbox;
    struct list_head questions;
    bool is_hung_up;
    wait_queue_head_t changed;
};

struct message {
    struct list_head link;
    size_t length; /* Of the payload. */
    struct header header;
    u8 payload[];
};

static inline struct adapter *adapter_of(struct ib_device *device) {
    return container_of(device, struct adapter, device);
}

/* file.c */
struct message *new_message(struct header header, size_t length);
void post_message(struct adapter *adapter, struct message *message);
int tell(struct adapter *adapter, struct header header, const void *payload, size_t length);
bool ask(struct adapter *adapter, const struct ib_mad *request, struct ib_mad *answer);

/* device.c */
int register_adapter(struct adapter *adapter, const struct identity *identity, struct device *parent);
void update_port(struct adapter *adapter, const struct port_state *port);

/* queues.c */
extern const struct ib_device_ops queue_operations;
void receive_datagram(struct adapter *adapter, const struct message *message);

#endif
