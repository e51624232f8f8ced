/* /dev/virtual-adapter: the adapter's cable. */
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "adapter.h"

#define MAX_PAYLOAD (sizeof(struct ib_grh) + 4096)

/* An SMP that waits for its answer. Answers come in the order of the questions. */
struct question {
    struct list_head link;
    struct ib_mad *answer;
    bool is_settled;
    bool is_answered;
};

static struct miscdevice cable;

/* It does not sleep. */
struct message *new_message(struct header header, size_t length) {
    struct message *message = kzalloc(struct_size(message, payload, length), GFP_ATOMIC);

    if (message) {
        message->header = header;
        message->length = length;
    }
    return message;
}

/* The caller holds the lock. */
void post_message(struct adapter *adapter, struct message *message) {
    list_add_tail(&message->link, &adapter->outbox);
    wake_up(&adapter->changed);
}

int tell(struct adapter *adapter, struct header header, const void *payload, size_t length) {
    struct message *message = new_message(header, length);
    unsigned long flags;

    if (!message)
        return -ENOMEM;
    memcpy(message->payload, payload, length);
    spin_lock_irqsave(&adapter->lock, flags);
    post_message(adapter, message);
    spin_unlock_irqrestore(&adapter->lock, flags);
    return 0;
}

bool ask(struct adapter *adapter, const struct ib_mad *request, struct ib_mad *answer) {
    struct message *message = new_message((struct header){.kind = MESSAGE_ASK}, sizeof(*request));
    struct question question = {.answer = answer};

    if (!message)
        return false;
    memcpy(message->payload, request, sizeof(*request));
    spin_lock_irq(&adapter->lock);
    list_add_tail(&question.link, &adapter->questions);
    post_message(adapter, message);
    wait_event_lock_irq(adapter->changed, question.is_settled || adapter->is_hung_up, adapter->lock);
    list_del(&question.link);
    spin_unlock_irq(&adapter->lock);
    return question.is_answered;
}

static void settle_question(struct adapter *adapter, const struct message *message) {
    struct question *question;

    spin_lock_irq(&adapter->lock);
    question = list_first_entry_or_null(&adapter->questions, struct question, link);
    if (question) {
        list_del_init(&question->link);
        question->is_settled = true;
        question->is_answered = message->length == sizeof(*question->answer);
        if (question->is_answered)
            memcpy(question->answer, message->payload, message->length);
        wake_up(&adapter->changed);
    }
    spin_unlock_irq(&adapter->lock);
}

static void hang_up(struct adapter *adapter) {
    spin_lock_irq(&adapter->lock);
    adapter->is_hung_up = true;
    wake_up(&adapter->changed);
    spin_unlock_irq(&adapter->lock);
}

static int obey(struct adapter *adapter, const struct message *message) {
    struct identity identity;
    struct port_state port;

    switch (message->header.kind) {
    case MESSAGE_PORT:
        if (message->length != sizeof(port))
            return -EINVAL;
        memcpy(&port, message->payload, sizeof(port));
        update_port(adapter, &port);
        return 0;
    case MESSAGE_REGISTER:
        if (message->length != sizeof(identity) || adapter->is_registered)
            return -EINVAL;
        memcpy(&identity, message->payload, sizeof(identity));
        identity.name[sizeof(identity.name) - 1] = '\0';
        return register_adapter(adapter, &identity, cable.this_device);
    case MESSAGE_HANG_UP:
        hang_up(adapter);
        return 0;
    case MESSAGE_RECEIVE:
        receive_datagram(adapter, message);
        return 0;
    case MESSAGE_ANSWER:
        settle_question(adapter, message);
        return 0;
    default:
        return -EINVAL;
    }
}

static ssize_t cable_write(struct file *file, const char __user *buffer, size_t size, loff_t *position) {
    struct message *message;
    struct header header;
    int error = -EFAULT;

    if (size < sizeof(header) || size > sizeof(header) + MAX_PAYLOAD)
        return -EINVAL;
    if (copy_from_user(&header, buffer, sizeof(header)))
        return -EFAULT;
    message = new_message(header, size - sizeof(header));
    if (!message)
        return -ENOMEM;
    if (!copy_from_user(message->payload, buffer + sizeof(header), message->length))
        error = obey(file->private_data, message);
    kfree(message);
    return error ? error : size;
}

static ssize_t cable_read(struct file *file, char __user *buffer, size_t size, loff_t *position) {
    struct adapter *adapter = file->private_data;
    struct message *message = NULL;
    ssize_t result;

    spin_lock_irq(&adapter->lock);
    result = wait_event_interruptible_lock_irq(
        adapter->changed, !list_empty(&adapter->outbox) || adapter->is_hung_up, adapter->lock);
    if (!result && !adapter->is_hung_up) {
        message = list_first_entry(&adapter->outbox, struct message, link);
        list_del(&message->link);
    }
    spin_unlock_irq(&adapter->lock);
    if (!message)
        return result;

    result = sizeof(message->header) + message->length;
    if (size < result)
        result = -EMSGSIZE;
    else if (copy_to_user(buffer, &message->header, sizeof(message->header)) ||
             copy_to_user(buffer + sizeof(message->header), message->payload, message->length))
        result = -EFAULT;
    kfree(message);
    return result;
}

static int cable_open(struct inode *inode, struct file *file) {
    struct adapter *adapter = ib_alloc_device(adapter, device);

    if (!adapter)
        return -ENOMEM;
    spin_lock_init(&adapter->lock);
    INIT_LIST_HEAD(&adapter->queue_pairs);
    INIT_LIST_HEAD(&adapter->outbox);
    INIT_LIST_HEAD(&adapter->questions);
    init_waitqueue_head(&adapter->changed);
    adapter->last_queue_pair = 1;
    file->private_data = adapter;
    return stream_open(inode, file);
}

static int cable_release(struct inode *inode, struct file *file) {
    struct adapter *adapter = file->private_data;
    struct message *message, *next;

    hang_up(adapter);
    if (adapter->is_registered)
        ib_unregister_device(&adapter->device);
    list_for_each_entry_safe (message, next, &adapter->outbox, link)
        kfree(message);
    ib_dealloc_device(&adapter->device);
    return 0;
}

static const struct file_operations cable_operations = {
    .owner = THIS_MODULE,
    .open = cable_open,
    .read = cable_read,
    .write = cable_write,
    .release = cable_release,
};

static struct miscdevice cable = {
    .minor = MISC_DYNAMIC_MINOR,
    .name = "virtual-adapter",
    .fops = &cable_operations,
};

module_misc_device(cable);
MODULE_DESCRIPTION("A virtual InfiniBand adapter for Weft's tests");
/* The kernel exports some of what it uses only to modules with a tag that the GPL allows. */
MODULE_LICENSE("Dual MIT/GPL");
