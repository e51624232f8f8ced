/*
 * What passes through /dev/virtual-adapter. Each open file is one adapter with one port, and each read or
 * write is one message. ../src/protocol.rs is the other end.
 */
#ifndef PROTOCOL_H
#define PROTOCOL_H

#include <linux/types.h>

#define PKEY_COUNT 128

enum message_kind {
    /* From user space. */
    MESSAGE_PORT,     /* struct port_state */
    MESSAGE_REGISTER, /* struct identity; it follows the first MESSAGE_PORT */
    MESSAGE_HANG_UP,  /* Ends reading. The adapter goes when its file is closed. */
    MESSAGE_RECEIVE,  /* 40 bytes for a global route header, and the datagram */
    MESSAGE_ANSWER,   /* The answer to MESSAGE_ASK, or nothing if there is none */

    /* To user space. */
    MESSAGE_SEND,         /* As MESSAGE_RECEIVE */
    MESSAGE_ASK,          /* An SMP for the port's own agent */
    MESSAGE_OPEN,         /* The queue pair receives, with this Q_Key and P_Key index */
    MESSAGE_CLOSE,        /* It no longer does */
    MESSAGE_ATTACH,       /* An MGID */
    MESSAGE_DETACH,       /* An MGID */
    MESSAGE_CAPABILITIES, /* Two __u32: the bits to set, and the bits to clear */
};

struct header {
    __u32 kind;
    __u32 queue_pair;
    __u32 remote_queue_pair;
    __u32 remote_lid;
    __u32 q_key;
    __u32 pkey_index;
    __u32 service_level;
    __u32 path_bits;
    __u32 is_global;
};

/* Codes are those of struct ib_port_attr. */
struct port_state {
    __u32 events; /* Bit n raises the ib_event_type n. */
    __u32 state;
    __u32 physical_state;
    __u32 lid;
    __u32 lmc;
    __u32 sm_lid;
    __u32 sm_service_level;
    __u32 subnet_timeout;
    __u32 capabilities;
    __u32 max_mtu;
    __u32 active_mtu;
    __u32 width;
    __u32 speed;
    __u8 gid[16];
    __u16 pkeys[PKEY_COUNT];
};

struct identity {
    __be64 node_guid;
    char name[32];
};

#endif
