/*
 * Preloaded into srptd, this makes the lab's adapter behave as others may. QUIRK names how:
 *
 *   short-queues    grants 40 sends and 16 bytes of inline data whatever is asked, and aborts if more are used
 *   tiny-queues     grants 8 receives
 *   failed-post     posts only the first work request of every 300th chain, and fails
 *   no-established  never reports that a connection is established
 *   reset           answers each destroy command with EIO, as the kernel does after an adapter's reset
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#define REAL(name) ((typeof(name) *)dlsym(RTLD_NEXT, #name))

enum { SENDS = 40, INLINE_BYTES = 16, RECEIVES = 8, FAIL_EVERY = 300 };

static struct ibv_context_ops provider;

/* The send queue of the latest connection, for short-queues: the IDs in it, from taken to posted. */
static uint64_t in_queue[SENDS];
static unsigned int posted, taken;

static bool quirk(const char *name) { return !strcmp(getenv("QUIRK") ?: "", name); }

static void require(bool kept, const char *rule)
{
	if (!kept) {
		fprintf(stderr, "quirks: %s\n", rule);
		abort();
	}
}

static int post_to_short_queue(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad)
{
	for (struct ibv_send_wr *wr = chain; wr; wr = wr->next) {
		require(posted - taken < SENDS, "the send queue overflowed");
		require(!(wr->send_flags & IBV_SEND_INLINE) || wr->sg_list->length <= INLINE_BYTES, "too much inline data");
		in_queue[posted++ % SENDS] = wr->wr_id;
	}
	return provider.post_send(qp, chain, bad);
}

static int poll_short_queue(struct ibv_cq *cq, int room, struct ibv_wc *done)
{
	int count = provider.poll_cq(cq, room, done);

	for (int i = 0; i < count; i++)
		if (done[i].status == IBV_WC_SUCCESS && !(done[i].opcode & IBV_WC_RECV))
			while (taken != posted && in_queue[taken++ % SENDS] != done[i].wr_id)
				;
	return count;
}

static int post_or_fail(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad)
{
	static _Atomic unsigned int chains;
	struct ibv_send_wr first = *chain;

	if (++chains % FAIL_EVERY)
		return provider.post_send(qp, chain, bad);
	first.next = NULL;
	if (chain->next)
		provider.post_send(qp, &first, bad);
	*bad = chain->next ?: chain;
	return ENOMEM;
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_context_ops *ops = &id->verbs->ops;
	int err = REAL(rdma_create_qp)(id, pd, attr);

	if (!provider.post_send)
		provider = *ops;
	if (quirk("short-queues")) {
		attr->cap.max_send_wr = SENDS;
		attr->cap.max_inline_data = INLINE_BYTES;
		ops->post_send = post_to_short_queue;
		ops->poll_cq = poll_short_queue;
		posted = taken = 0;
	}
	if (quirk("tiny-queues"))
		attr->cap.max_recv_wr = RECEIVES;
	if (quirk("failed-post"))
		ops->post_send = post_or_fail;
	return err;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	for (;;) {
		int err = REAL(rdma_get_cm_event)(channel, event);

		if (err || !quirk("no-established") || (*event)->event != RDMA_CM_EVENT_ESTABLISHED)
			return err;
		fprintf(stderr, "quirks: withheld the established event\n");
		rdma_ack_cm_event(*event);
	}
}

static bool destroys(const struct ib_uverbs_ioctl_hdr *command)
{
	return (command->object_id == UVERBS_OBJECT_QP && command->method_id == UVERBS_METHOD_QP_DESTROY) ||
	       (command->object_id == UVERBS_OBJECT_CQ && command->method_id == UVERBS_METHOD_CQ_DESTROY) ||
	       (command->object_id == UVERBS_OBJECT_MR && command->method_id == UVERBS_METHOD_MR_DESTROY) ||
	       (command->object_id == UVERBS_OBJECT_PD && command->method_id == UVERBS_METHOD_PD_DESTROY);
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list rest;
	void *argument;
	int result;

	va_start(rest, request);
	argument = va_arg(rest, void *);
	va_end(rest);
	result = REAL(ioctl)(fd, request, argument);
	if (!quirk("reset") || request != RDMA_VERBS_IOCTL || !destroys(argument))
		return result;
	fprintf(stderr, "quirks: answered EIO\n");
	errno = EIO;
	return -1;
}
