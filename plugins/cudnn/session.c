#include "session.h"

#include "choices.h"
#include "cuda_common/convert.h"
#include "epilogue.h"
#include "known_answers.h"
#include "plan.h"

graft_status dnn_diagnose(const dnn_lane *lane, graft_status status, graft_reason *reason) {
    if (status == GRAFT_OK)
        return status;
    graft_reason probe;
    if (CUDA_CALL(&lane->session->gpu.driver, &probe, cuStreamQuery, lane->stream) !=
        GRAFT_DEVICE_LOST)
        return status;
    *reason = probe;
    return GRAFT_DEVICE_LOST;
}

static void destroy_lane(dnn_lane *lane) {
    const dnn_session *session = lane->session;
    graft_reason ignored;
    CUstreamCaptureMode mode;
    bool entered = cuda_enter(&session->gpu, &mode, &ignored) == GRAFT_OK;
    dnn_plans_trim(lane, 0);
    if (lane->handle) {
        /* The stream of the last run may be gone by now. */
        (void)session->library.cudnnSetStream(lane->handle, lane->stream);
        (void)session->library.cudnnDestroy(lane->handle);
    }
    if (lane->stream)
        (void)session->gpu.driver.cuStreamDestroy(lane->stream);
    if (entered)
        (void)cuda_leave(&session->gpu, mode, GRAFT_OK, &ignored);
    session->host->release(session->host, lane);
}

/* A handle belongs to the context that is current when it is made. */
static graft_status start_lane(dnn_lane *lane, graft_reason *reason) {
    const dnn_session *session = lane->session;
    graft_status status = CUDA_CALL(&session->gpu.driver, reason, cuStreamCreate, &lane->stream,
                                    CU_STREAM_NON_BLOCKING);
    if (status != GRAFT_OK)
        return status;
    cudnnHandle_t handle = NULL;
    status = DNN_CALL(&session->library, reason, cudnnCreate, &handle);
    lane->handle = status == GRAFT_OK ? handle : NULL;
    return dnn_diagnose(lane, status, reason);
}

static graft_status create_lane(dnn_session *session, void **created, graft_reason *reason) {
    dnn_lane *lane = session->host->allocate(session->host, sizeof *lane);
    if (!lane)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for a cuDNN handle");
    lane->session = session;
    graft_status status = CUDA_WITHIN(&session->gpu, reason, start_lane(lane, reason));
    if (status == GRAFT_OK)
        *created = lane;
    else
        destroy_lane(lane);
    return status;
}

graft_status dnn_attach(void *opened, void *queue, void **lane, graft_reason *reason) {
    dnn_session *session = opened;
    (void)queue;
    dnn_lock_take(&session->lock);
    dnn_lane *idle = session->idle;
    if (idle)
        session->idle = idle->next_idle;
    dnn_lock_give(&session->lock);
    *lane = idle;
    return idle ? GRAFT_OK : create_lane(session, lane, reason);
}

void dnn_detach(void *attached) {
    dnn_lane *lane = attached;
    dnn_session *session = lane->session;
    dnn_lock_take(&session->lock);
    lane->next_idle = session->idle;
    session->idle = lane;
    dnn_lock_give(&session->lock);
}

void dnn_close(void *opened) {
    dnn_session *session = opened;
    for (dnn_lane *next, *lane = session->idle; lane; lane = next) {
        next = lane->next_idle;
        destroy_lane(lane);
    }
    dnn_choices_release(session);
    cuda_module_unload(&session->gpu, session->epilogue);
    cuda_module_unload(&session->gpu, session->convert);
    if (session->library.file)
        dnn_library_unload(&session->library);
    if (session->gpu.driver.library)
        cuda_gpu_close(&session->gpu);
    dnn_lock_destroy(&session->lock);
    session->host->release(session->host, session);
}

/* The first lane is made here, so that a cuDNN that cannot start, or that gives a wrong answer,
 * makes the plugin unavailable. */
static graft_status start_session(dnn_session *session, uint32_t index, graft_reason *reason) {
    void *lane = NULL;
    graft_status status = dnn_library_load(&session->library, reason);
    if (status == GRAFT_OK)
        status = cuda_gpu_open(&session->gpu, index, reason);
    if (status == GRAFT_OK)
        status = cuda_module_load(&session->gpu, cuda_convert_image, &session->convert, reason);
    if (status == GRAFT_OK)
        status = cuda_module_load(&session->gpu, cuda_epilogue_image, &session->epilogue, reason);
    if (status == GRAFT_OK)
        status = create_lane(session, &lane, reason);
    session->idle = lane;
    if (status == GRAFT_OK)
        status = CUDA_WITHIN(&session->gpu, reason, dnn_test_known_answers(lane, reason));
    return status;
}

graft_status dnn_open(void *instance, graft_session *answer, graft_reason *reason) {
    const graft_host *host = answer->host;
    (void)instance;
    dnn_session *session = host->allocate(host, sizeof *session);
    if (!session || !dnn_lock_create(&session->lock)) {
        host->release(host, session);
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory to open cuDNN");
    }
    session->host = host;
    graft_status status = start_session(session, answer->device_index, reason);
    if (status != GRAFT_OK) {
        dnn_close(session);
        return status;
    }
    (void)snprintf(session->note, sizeof session->note, "%s on %s%s", session->library.name,
                   session->gpu.description,
                   session->relu_types == CUDA_FLOATS ? ""
                   : session->relu_types == 0         ? "; ReLU is not fused"
                                                      : "; ReLU is fused in one type only");
    answer->state = session;
    answer->note = session->note;
    return GRAFT_OK;
}
