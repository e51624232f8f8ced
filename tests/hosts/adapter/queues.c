/* Address handles, completion queues, and queue pairs of the three kinds that carry datagrams. */
#include <linux/interrupt.h>

#include "adapter.h"

/* In a work request's Q_Key: use the queue pair's own. */
#define OWN_Q_KEY BIT(31)

struct address_handle {
    struct ib_ah base;
    struct rdma_ah_attr address;
};

struct completion_queue {
    struct ib_cq base;
    struct list_head completed;
    bool is_armed;
    /* Handlers expect to run as from an interrupt, and outside the call that caused the completion. */
    struct tasklet_struct interrupt;
};

struct queue_pair {
    struct ib_qp base;
    struct list_head link;
    struct list_head receives;
    enum ib_qp_state state;
    u32 q_key;
    u16 pkey_index;
};

/* A work request. It waits in its queue pair if it is a receive, and then in a completion queue. */
struct work {
    struct list_head link;
    struct ib_wc completion;
    struct ib_sge buffer;
};

#define handle_of(pointer) container_of(pointer, struct address_handle, base)
#define queue_of(pointer) container_of(pointer, struct completion_queue, base)
#define pair_of(pointer) container_of(pointer, struct queue_pair, base)

static int create_ah(struct ib_ah *handle, struct rdma_ah_init_attr *given, struct ib_udata *user) {
    handle_of(handle)->address = *given->ah_attr;
    /* ib_core counts the references to this, and the copy holds none. */
    handle_of(handle)->address.grh.sgid_attr = NULL;
    return 0;
}

static int query_ah(struct ib_ah *handle, struct rdma_ah_attr *address) {
    *address = handle_of(handle)->address;
    return 0;
}

static int destroy_ah(struct ib_ah *handle, u32 flags) {
    return 0;
}

static void notify(struct tasklet_struct *interrupt) {
    struct completion_queue *queue = from_tasklet(queue, interrupt, interrupt);

    queue->base.comp_handler(&queue->base, queue->base.cq_context);
}

static int create_cq(struct ib_cq *base, const struct ib_cq_init_attr *given, struct ib_udata *user) {
    base->cqe = given->cqe;
    INIT_LIST_HEAD(&queue_of(base)->completed);
    tasklet_setup(&queue_of(base)->interrupt, notify);
    return 0;
}

static int destroy_cq(struct ib_cq *base, struct ib_udata *user) {
    tasklet_kill(&queue_of(base)->interrupt);
    return 0;
}

static int poll_cq(struct ib_cq *base, int room, struct ib_wc *completions) {
    struct adapter *adapter = adapter_of(base->device);
    struct work *work, *next;
    unsigned long flags;
    int count = 0;

    spin_lock_irqsave(&adapter->lock, flags);
    list_for_each_entry_safe (work, next, &queue_of(base)->completed, link) {
        if (count == room)
            break;
        completions[count++] = work->completion;
        list_del(&work->link);
        kfree(work);
    }
    spin_unlock_irqrestore(&adapter->lock, flags);
    return count;
}

static int req_notify_cq(struct ib_cq *base, enum ib_cq_notify_flags options) {
    struct adapter *adapter = adapter_of(base->device);
    unsigned long flags;
    bool has_entries;

    spin_lock_irqsave(&adapter->lock, flags);
    queue_of(base)->is_armed = true;
    has_entries = !list_empty(&queue_of(base)->completed);
    spin_unlock_irqrestore(&adapter->lock, flags);
    return has_entries && (options & IB_CQ_REPORT_MISSED_EVENTS);
}

static struct work *new_work(struct ib_qp *pair, u64 id, enum ib_wc_opcode opcode) {
    struct work *work = kzalloc(sizeof(*work), GFP_ATOMIC);

    if (work) {
        INIT_LIST_HEAD(&work->link);
        work->completion = (struct ib_wc){.wr_id = id, .qp = pair, .opcode = opcode, .port_num = 1};
    }
    return work;
}

/* The callers of these three hold the lock. */
static void complete_work(struct ib_cq *base, struct work *work, enum ib_wc_status status) {
    struct completion_queue *queue = queue_of(base);

    work->completion.status = status;
    list_move_tail(&work->link, &queue->completed);
    if (queue->is_armed)
        tasklet_schedule(&queue->interrupt);
    queue->is_armed = false;
}

static void flush_receives(struct queue_pair *pair) {
    struct work *work, *next;

    list_for_each_entry_safe (work, next, &pair->receives, link)
        complete_work(pair->base.recv_cq, work, IB_WC_WR_FLUSH_ERR);
}

static void forget_work(struct queue_pair *pair) {
    struct list_head *lists[] = {&pair->receives, &queue_of(pair->base.recv_cq)->completed,
                                 &queue_of(pair->base.send_cq)->completed};
    struct work *work, *next;

    for (int i = 0; i < ARRAY_SIZE(lists); i++) {
        list_for_each_entry_safe (work, next, lists[i], link) {
            if (work->completion.qp == &pair->base) {
                list_del(&work->link);
                kfree(work);
            }
        }
    }
}

static int create_qp(struct ib_qp *base, struct ib_qp_init_attr *given, struct ib_udata *user) {
    struct adapter *adapter = adapter_of(base->device);
    enum ib_qp_type type = given->qp_type;

    if ((type != IB_QPT_SMI && type != IB_QPT_GSI && type != IB_QPT_UD) || given->create_flags)
        return -EOPNOTSUPP;
    INIT_LIST_HEAD(&pair_of(base)->receives);
    spin_lock_irq(&adapter->lock);
    base->qp_num = type == IB_QPT_UD ? ++adapter->last_queue_pair : type == IB_QPT_GSI;
    list_add_tail(&pair_of(base)->link, &adapter->queue_pairs);
    spin_unlock_irq(&adapter->lock);
    return 0;
}

static int modify_qp(struct ib_qp *base, struct ib_qp_attr *given, int mask, struct ib_udata *user) {
    struct adapter *adapter = adapter_of(base->device);
    struct queue_pair *pair = pair_of(base);
    struct header header = {.queue_pair = base->qp_num};

    spin_lock_irq(&adapter->lock);
    if (mask & IB_QP_STATE)
        pair->state = given->qp_state;
    if (mask & IB_QP_QKEY)
        pair->q_key = given->qkey;
    if (mask & IB_QP_PKEY_INDEX)
        pair->pkey_index = given->pkey_index;
    if (pair->state == IB_QPS_ERR)
        flush_receives(pair);
    if (pair->state == IB_QPS_RESET)
        forget_work(pair);
    header.kind = pair->state == IB_QPS_RTR || pair->state == IB_QPS_RTS ? MESSAGE_OPEN : MESSAGE_CLOSE;
    header.q_key = pair->q_key;
    header.pkey_index = pair->pkey_index;
    spin_unlock_irq(&adapter->lock);
    return tell(adapter, header, "", 0);
}

static int query_qp(struct ib_qp *base, struct ib_qp_attr *shown, int mask, struct ib_qp_init_attr *initial) {
    shown->qp_state = READ_ONCE(pair_of(base)->state);
    return 0;
}

static int destroy_qp(struct ib_qp *base, struct ib_udata *user) {
    struct adapter *adapter = adapter_of(base->device);

    spin_lock_irq(&adapter->lock);
    list_del(&pair_of(base)->link);
    forget_work(pair_of(base));
    spin_unlock_irq(&adapter->lock);
    /* Destroying may not fail, and what still comes for this number is dropped. */
    tell(adapter, (struct header){.kind = MESSAGE_CLOSE, .queue_pair = base->qp_num}, "", 0);
    return 0;
}

static int attach_mcast(struct ib_qp *base, union ib_gid *group, u16 lid) {
    struct header header = {.kind = MESSAGE_ATTACH, .queue_pair = base->qp_num};

    return tell(adapter_of(base->device), header, group, sizeof(*group));
}

static int detach_mcast(struct ib_qp *base, union ib_gid *group, u16 lid) {
    struct header header = {.kind = MESSAGE_DETACH, .queue_pair = base->qp_num};

    return tell(adapter_of(base->device), header, group, sizeof(*group));
}

static struct message *to_message(struct queue_pair *pair, const struct ib_ud_wr *request) {
    const struct rdma_ah_attr *address = &handle_of(request->ah)->address;
    const struct ib_global_route *global = rdma_ah_read_grh(address);
    struct header header = {
        .kind = MESSAGE_SEND,
        .queue_pair = pair->base.qp_num,
        .remote_queue_pair = request->remote_qpn,
        .remote_lid = rdma_ah_get_dlid(address),
        .q_key = request->remote_qkey & OWN_Q_KEY ? pair->q_key : request->remote_qkey,
        .pkey_index = pair->base.qp_type == IB_QPT_GSI ? request->pkey_index : pair->pkey_index,
        .service_level = rdma_ah_get_sl(address),
        .path_bits = rdma_ah_get_path_bits(address),
        .is_global = !!(rdma_ah_get_ah_flags(address) & IB_AH_GRH),
    };
    struct ib_grh route = {
        .version_tclass_flow = cpu_to_be32(6 << 28 | global->traffic_class << 20 | global->flow_label),
        .hop_limit = global->hop_limit,
        .dgid = global->dgid,
    };
    const struct ib_sge *pieces = request->wr.sg_list;
    size_t length = sizeof(route);
    struct message *message;

    for (int i = 0; i < request->wr.num_sge; i++)
        length += pieces[i].length;
    message = new_message(header, length);
    if (!message)
        return NULL;
    memcpy(message->payload, &route, sizeof(route));
    length = sizeof(route);
    for (int i = 0; i < request->wr.num_sge; length += pieces[i++].length)
        memcpy(message->payload + length, (void *)pieces[i].addr, pieces[i].length);
    return message;
}

static int send_one(struct queue_pair *pair, const struct ib_send_wr *request) {
    struct adapter *adapter = adapter_of(pair->base.device);
    struct message *message;
    struct work *work;
    unsigned long flags;

    if (request->opcode != IB_WR_SEND || request->num_sge > MAX_SEND_PIECES)
        return -EINVAL;
    message = to_message(pair, ud_wr(request));
    work = message ? new_work(&pair->base, request->wr_id, IB_WC_SEND) : NULL;
    if (!work) {
        kfree(message);
        return -ENOMEM;
    }
    spin_lock_irqsave(&adapter->lock, flags);
    if (pair->state == IB_QPS_RTS)
        post_message(adapter, message);
    else
        kfree(message);
    complete_work(pair->base.send_cq, work, pair->state == IB_QPS_RTS ? IB_WC_SUCCESS : IB_WC_WR_FLUSH_ERR);
    spin_unlock_irqrestore(&adapter->lock, flags);
    return 0;
}

static int post_send(struct ib_qp *base, const struct ib_send_wr *request, const struct ib_send_wr **failed) {
    for (; request; request = request->next) {
        int error = send_one(pair_of(base), request);

        if (error) {
            *failed = request;
            return error;
        }
    }
    return 0;
}

static int post_recv(struct ib_qp *base, const struct ib_recv_wr *request, const struct ib_recv_wr **failed) {
    struct adapter *adapter = adapter_of(base->device);
    struct queue_pair *pair = pair_of(base);
    unsigned long flags;

    for (; request; request = request->next) {
        struct work *work = request->num_sge == 1 ? new_work(base, request->wr_id, IB_WC_RECV) : NULL;

        if (!work) {
            *failed = request;
            return request->num_sge == 1 ? -ENOMEM : -EINVAL;
        }
        work->buffer = request->sg_list[0];
        spin_lock_irqsave(&adapter->lock, flags);
        list_add_tail(&work->link, &pair->receives);
        if (pair->state == IB_QPS_ERR)
            flush_receives(pair);
        spin_unlock_irqrestore(&adapter->lock, flags);
    }
    return 0;
}

static void fill_receive(struct queue_pair *pair, const struct message *message) {
    struct work *work = list_first_entry_or_null(&pair->receives, struct work, link);
    const struct header *header = &message->header;

    if (!work)
        return;
    if (message->length > work->buffer.length) {
        complete_work(pair->base.recv_cq, work, IB_WC_LOC_LEN_ERR);
        return;
    }
    memcpy((void *)work->buffer.addr, message->payload, message->length);
    work->completion.byte_len = message->length;
    work->completion.src_qp = header->remote_queue_pair;
    work->completion.slid = header->remote_lid;
    work->completion.pkey_index = header->pkey_index;
    work->completion.sl = header->service_level;
    work->completion.dlid_path_bits = header->path_bits;
    work->completion.wc_flags = header->is_global ? IB_WC_GRH : 0;
    complete_work(pair->base.recv_cq, work, IB_WC_SUCCESS);
}

/* A datagram that finds no queue pair, or no buffer, is dropped. */
void receive_datagram(struct adapter *adapter, const struct message *message) {
    struct queue_pair *pair;

    spin_lock_irq(&adapter->lock);
    list_for_each_entry (pair, &adapter->queue_pairs, link)
        if (pair->base.qp_num == message->header.queue_pair)
            fill_receive(pair, message);
    spin_unlock_irq(&adapter->lock);
}

const struct ib_device_ops queue_operations = {
    .create_ah = create_ah,
    .query_ah = query_ah,
    .destroy_ah = destroy_ah,
    .create_cq = create_cq,
    .destroy_cq = destroy_cq,
    .poll_cq = poll_cq,
    .req_notify_cq = req_notify_cq,
    .create_qp = create_qp,
    .modify_qp = modify_qp,
    .query_qp = query_qp,
    .destroy_qp = destroy_qp,
    .attach_mcast = attach_mcast,
    .detach_mcast = detach_mcast,
    .post_send = post_send,
    .post_recv = post_recv,
    INIT_RDMA_OBJ_SIZE(ib_ah, address_handle, base),
    INIT_RDMA_OBJ_SIZE(ib_cq, completion_queue, base),
    INIT_RDMA_OBJ_SIZE(ib_qp, queue_pair, base),
};
