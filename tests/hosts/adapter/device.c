/* The adapter and its port, as ib_core sees them. Queries are answered from the last state that user space
 * sent. */
#include <linux/module.h>
#include <rdma/ib_smi.h>

#include "adapter.h"

static struct port_state port_of(struct ib_device *device) {
    struct adapter *adapter = adapter_of(device);
    struct port_state port;
    unsigned long flags;

    spin_lock_irqsave(&adapter->lock, flags);
    port = adapter->port;
    spin_unlock_irqrestore(&adapter->lock, flags);
    return port;
}

void update_port(struct adapter *adapter, const struct port_state *port) {
    struct ib_event event = {.device = &adapter->device, .element.port_num = 1};
    unsigned long events = adapter->is_registered ? port->events : 0;
    unsigned int type;

    spin_lock_irq(&adapter->lock);
    adapter->port = *port;
    spin_unlock_irq(&adapter->lock);
    for_each_set_bit (type, &events, 32) {
        event.event = type;
        ib_dispatch_event(&event);
    }
}

static int query_device(struct ib_device *device, struct ib_device_attr *limits, struct ib_udata *user) {
    *limits = (struct ib_device_attr){
        .sys_image_guid = device->node_guid,
        .kernel_cap_flags = IBK_LOCAL_DMA_LKEY,
        .max_qp = INT_MAX,
        .max_qp_wr = INT_MAX,
        .max_send_sge = MAX_SEND_PIECES,
        .max_recv_sge = 1,
        .max_cq = INT_MAX,
        .max_cqe = INT_MAX,
        .max_pkeys = PKEY_COUNT,
    };
    return 0;
}

static int query_port(struct ib_device *device, u32 number, struct ib_port_attr *shown) {
    struct port_state port = port_of(device);

    *shown = (struct ib_port_attr){
        .state = port.state,
        .phys_state = port.physical_state,
        .lid = port.lid,
        .lmc = port.lmc,
        .sm_lid = port.sm_lid,
        .sm_sl = port.sm_service_level,
        .subnet_timeout = port.subnet_timeout,
        .port_cap_flags = port.capabilities,
        .max_mtu = port.max_mtu,
        .active_mtu = port.active_mtu,
        .active_width = port.width,
        .active_speed = port.speed,
        .gid_tbl_len = 1,
        .pkey_tbl_len = PKEY_COUNT,
    };
    return 0;
}

static int get_port_immutable(struct ib_device *device, u32 number, struct ib_port_immutable *immutable) {
    *immutable = (struct ib_port_immutable){
        .core_cap_flags = RDMA_CORE_PORT_IBA_IB,
        .max_mad_size = IB_MGMT_MAD_SIZE,
        .gid_tbl_len = 1,
        .pkey_tbl_len = PKEY_COUNT,
    };
    return 0;
}

static int query_gid(struct ib_device *device, u32 number, int index, union ib_gid *gid) {
    struct port_state port = port_of(device);

    memcpy(gid->raw, port.gid, sizeof(gid->raw));
    return 0;
}

static int query_pkey(struct ib_device *device, u32 number, u16 index, u16 *pkey) {
    if (index >= PKEY_COUNT)
        return -EINVAL;
    *pkey = port_of(device).pkeys[index];
    return 0;
}

static int modify_port(struct ib_device *device, u32 number, int mask, struct ib_port_modify *change) {
    u32 bits[] = {change->set_port_cap_mask, change->clr_port_cap_mask};

    return tell(adapter_of(device), (struct header){.kind = MESSAGE_CAPABILITIES}, bits, sizeof(bits));
}

/* The simulator serves SMPs from other nodes itself, so any that is for the agent here has come no hops. */
static int process_mad(struct ib_device *device, int flags, u32 number, const struct ib_wc *completion,
                       const struct ib_grh *route, const struct ib_mad *request, struct ib_mad *answer,
                       size_t *answer_size, u16 *answer_pkey_index) {
    const struct ib_mad_hdr *header = &request->mad_hdr;
    bool is_query = header->method == IB_MGMT_METHOD_GET || header->method == IB_MGMT_METHOD_SET;

    if (header->mgmt_class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE || !is_query ||
        header->attr_id == IB_SMP_ATTR_SM_INFO)
        return IB_MAD_RESULT_SUCCESS;
    if (ask(adapter_of(device), request, answer))
        return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
    return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_CONSUMED;
}

struct protection_domain {
    struct ib_pd base;
};

static int keep_no_domain(struct ib_pd *domain, struct ib_udata *user) {
    return 0;
}

/* ib_core hides a device that lacks these three, though no client here registers memory. */
static struct ib_mr *get_dma_mr(struct ib_pd *domain, int access) {
    return ERR_PTR(-EOPNOTSUPP);
}

static struct ib_mr *reg_user_mr(struct ib_pd *domain, u64 start, u64 length, u64 address, int access,
                                 struct ib_udata *user) {
    return ERR_PTR(-EOPNOTSUPP);
}

static int dereg_mr(struct ib_mr *region, struct ib_udata *user) {
    return -EOPNOTSUPP;
}

static const struct ib_device_ops device_operations = {
    .owner = THIS_MODULE,
    .driver_id = RDMA_DRIVER_UNKNOWN,
    .query_device = query_device,
    .query_port = query_port,
    .get_port_immutable = get_port_immutable,
    .query_gid = query_gid,
    .query_pkey = query_pkey,
    .modify_port = modify_port,
    .process_mad = process_mad,
    .alloc_pd = keep_no_domain,
    .dealloc_pd = keep_no_domain,
    .get_dma_mr = get_dma_mr,
    .reg_user_mr = reg_user_mr,
    .dereg_mr = dereg_mr,
    INIT_RDMA_OBJ_SIZE(ib_pd, protection_domain, base),
};

int register_adapter(struct adapter *adapter, const struct identity *identity, struct device *parent) {
    struct ib_device *device = &adapter->device;
    int error;

    device->node_type = RDMA_NODE_IB_CA;
    device->node_guid = identity->node_guid;
    device->phys_port_cnt = 1;
    device->num_comp_vectors = 1;
    device->dev.parent = parent;
    ib_set_device_ops(device, &device_operations);
    ib_set_device_ops(device, &queue_operations);
    /* With no DMA device, the addresses in work requests are kernel pointers. */
    error = ib_register_device(device, identity->name, NULL);
    adapter->is_registered = !error;
    return error;
}
