#include "pipeline.h"

enum { GROUP_CONSTANTS = 3 }; /* the group's size comes first: see kernel.glsl */

typedef struct pipeline_key {
    const vulkan_shader *shader;
    uint32_t subgroup_size, count;
    uint32_t constants[GROUP_CONSTANTS + VULKAN_MAX_CONSTANTS];
} pipeline_key;

typedef struct graft_vk_pipeline {
    struct graft_vk_pipeline *next;
    VkPipeline handle;
    pipeline_key key;
} pipeline;

/* FNV-1a. */
static uint64_t hash_of(const void *data, size_t bytes) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* ---- The cache: a hash, and then the driver's data. Drivers trust what follows its header, so a
 * file that was cut short could crash one. ---- */

static graft_status open_cache(graft_vk_device *device, graft_reason *reason) {
    const char *stored = device->given.cache;
    VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    uint64_t hash;
    if (stored && device->given.cache_bytes > sizeof hash) {
        size_t bytes = device->given.cache_bytes - sizeof hash;
        hash = hash_of(stored + sizeof hash, bytes);
        info.pInitialData = stored + sizeof hash;
        info.initialDataSize = memcmp(stored, &hash, sizeof hash) == 0 ? bytes : 0;
    }
    return VK_CALL(device, reason, CreatePipelineCache, device->handle, &info, NULL,
                   &device->cache);
}

void graft_vk_pipelines_store(graft_vk_device *device) {
    graft_vk_lock(&device->lock);
    bool wanted = device->cache_is_stale && device->given.store_cache;
    device->cache_is_stale = false;
    graft_vk_unlock(&device->lock);
    size_t bytes;
    uint64_t hash;
    if (!wanted || device->vk.GetPipelineCacheData(device->handle, device->cache, &bytes, NULL) < 0)
        return;
    char *stored = device->host->allocate(device->host, sizeof hash + bytes);
    if (stored && device->vk.GetPipelineCacheData(device->handle, device->cache, &bytes,
                                                  stored + sizeof hash) >= 0) {
        hash = hash_of(stored + sizeof hash, bytes);
        memcpy(stored, &hash, sizeof hash);
        device->given.store_cache(device->given.user, stored, sizeof hash + bytes);
    }
    device->host->release(device->host, stored);
}

/* ---- Pipelines ---- */

static graft_status create_layout(graft_vk_device *device, graft_vk_layout layout,
                                  graft_reason *reason) {
    VkDescriptorSetLayoutBinding bindings[VULKAN_MAX_BINDINGS];
    for (uint32_t i = 0; i < VULKAN_MAX_BINDINGS; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    if (layout == IMAGE_LAYOUT) {
        bindings[SAMPLED_BINDING].descriptorType = VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE;
        bindings[STORAGE_BINDING].descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_IMAGE;
    }
    VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = layout == IMAGE_LAYOUT ? STORAGE_BINDING + 1 : VULKAN_MAX_BINDINGS,
        .pBindings = bindings};
    TRY(VK_CALL(device, reason, CreateDescriptorSetLayout, device->handle, &set, NULL,
                &device->set_layouts[layout]));
    VkPipelineLayoutCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
        .setLayoutCount = 1,
        .pSetLayouts = &device->set_layouts[layout],
        .pushConstantRangeCount = 1,
        .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, PUSH_BYTES}};
    return VK_CALL(device, reason, CreatePipelineLayout, device->handle, &info, NULL,
                   &device->layouts[layout]);
}

graft_status graft_vk_pipelines_open(graft_vk_device *device, graft_reason *reason) {
    TRY(create_layout(device, BUFFERS_LAYOUT, reason));
    TRY(create_layout(device, IMAGE_LAYOUT, reason));
    return open_cache(device, reason);
}

static void destroy(const graft_vk_device *device, pipeline *gone) {
    device->vk.DestroyPipeline(device->handle, gone->handle, NULL);
    device->host->release(device->host, gone);
}

void graft_vk_pipelines_close(graft_vk_device *device) {
    for (size_t i = 0; i < PIPELINE_BUCKETS; i++) {
        for (pipeline *next, *each = device->pipelines[i]; each; each = next) {
            next = each->next;
            destroy(device, each);
        }
    }
    for (size_t i = 0; i < LAYOUT_COUNT; i++) {
        device->vk.DestroyPipelineLayout(device->handle, device->layouts[i], NULL);
        device->vk.DestroyDescriptorSetLayout(device->handle, device->set_layouts[i], NULL);
    }
    device->vk.DestroyPipelineCache(device->handle, device->cache, NULL);
}

static graft_status compile(const graft_vk_device *device, pipeline *made, graft_vk_layout layout,
                            graft_reason *reason) {
    const pipeline_key *key = &made->key;
    VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = key->shader->bytes,
                                     .pCode = key->shader->words};
    VkShaderModule module;
    TRY(VK_CALL(device, reason, CreateShaderModule, device->handle, &code, NULL, &module));
    VkSpecializationMapEntry entries[COUNT_OF(key->constants)];
    for (uint32_t i = 0; i < key->count; i++)
        entries[i] = (VkSpecializationMapEntry){i, i * sizeof(uint32_t), sizeof(uint32_t)};
    VkSpecializationInfo constants = {key->count, entries, key->count * sizeof(uint32_t),
                                      key->constants};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT pinned = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT,
        .requiredSubgroupSize = key->subgroup_size};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = key->subgroup_size ? &pinned : NULL,
                  .flags = key->subgroup_size
                               ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT
                               : 0,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module,
                  .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = device->layouts[layout]};
    graft_status status = VK_CALL(device, reason, CreateComputePipelines, device->handle,
                                  device->cache, 1, &info, NULL, &made->handle);
    device->vk.DestroyShaderModule(device->handle, module, NULL);
    return status;
}

/* If there is none, `fresh` becomes it. */
static const pipeline *find_or_add(graft_vk_device *device, const pipeline_key *key,
                                   pipeline *fresh) {
    size_t bytes = offsetof(pipeline_key, constants) + key->count * sizeof(uint32_t);
    pipeline **bucket = &device->pipelines[hash_of(key, bytes) % PIPELINE_BUCKETS];
    graft_vk_lock(&device->lock);
    pipeline *found = *bucket;
    while (found && memcmp(&found->key, key, bytes) != 0)
        found = found->next;
    if (!found && fresh) {
        fresh->next = *bucket;
        found = *bucket = fresh;
        device->cache_is_stale = true;
    }
    graft_vk_unlock(&device->lock);
    return found;
}

/* Compiling is slow, so it takes no lock; of two threads that race, one wastes its work. */
graft_status graft_vk_pipeline_for(graft_vk_device *device, const vulkan_dispatch *dispatch,
                                   graft_vk_layout layout, VkPipeline *found,
                                   graft_reason *reason) {
    pipeline_key key;
    memset(&key, 0, sizeof key); /* it is hashed and compared as bytes */
    key.shader = dispatch->shader;
    key.subgroup_size = dispatch->subgroup_size;
    key.count = GROUP_CONSTANTS + (uint32_t)dispatch->constant_count;
    for (size_t i = 0; i < GROUP_CONSTANTS; i++)
        key.constants[i] = dispatch->group_size[i] ? dispatch->group_size[i] : 1;
    for (size_t i = 0; i < dispatch->constant_count; i++)
        key.constants[GROUP_CONSTANTS + i] = dispatch->constants[i];
    const pipeline *known = find_or_add(device, &key, NULL);
    graft_status status = GRAFT_OK;
    if (!known) {
        pipeline *fresh = device->host->allocate(device->host, sizeof *fresh);
        if (!fresh)
            return out_of_memory(reason);
        fresh->key = key;
        status = compile(device, fresh, layout, reason);
        known = status == GRAFT_OK ? find_or_add(device, &key, fresh) : NULL;
        if (known != fresh)
            destroy(device, fresh);
    }
    *found = known ? known->handle : VK_NULL_HANDLE;
    return status;
}
