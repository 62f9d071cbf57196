/* The library's entry, and the one runtime that all models share. */
#include "extension.h"

#include <graft/vulkan.h>

graft_runtime *extension_runtime;

static void log_message(void *user, graft_log_level level, const char *message) {
    (void)user;
    if (level >= GRAFT_LOG_WARNING)
        gd_warn(message);
}

static void initialize(void *user, GDExtensionInitializationLevel level) {
    (void)user;
    if (level != GDEXTENSION_INITIALIZATION_SCENE)
        return;
    graft_runtime_options options = {
        .size = sizeof options, .no_default_plugins = true, .log = log_message};
    graft_error error;
    if (graft_runtime_create(&options, &extension_runtime, &error) != GRAFT_OK ||
        graft_plugin_register(extension_runtime, graft_cpu_ref_entry, &error) != GRAFT_OK ||
        graft_plugin_register(extension_runtime, graft_cpu_simd_entry, &error) != GRAFT_OK ||
        graft_plugin_register(extension_runtime, graft_vulkan_entry, &error) != GRAFT_OK)
        gd_warn(error.message);
    gd_register(&graph_class);
    gd_register(&executor_class);
}

static void deinitialize(void *user, GDExtensionInitializationLevel level) {
    (void)user;
    if (level != GDEXTENSION_INITIALIZATION_SCENE)
        return;
    gd_unregister(&executor_class);
    gd_unregister(&graph_class);
    graft_runtime_destroy(extension_runtime);
    extension_runtime = NULL;
}

GRAFT_EXPORT GDExtensionBool graft_godot_entry(GDExtensionInterfaceGetProcAddress find,
                                               GDExtensionClassLibraryPtr library,
                                               GDExtensionInitialization *initialization);

GDExtensionBool graft_godot_entry(GDExtensionInterfaceGetProcAddress find,
                                  GDExtensionClassLibraryPtr library,
                                  GDExtensionInitialization *initialization) {
    *initialization = (GDExtensionInitialization){.minimum_initialization_level =
                                                      GDEXTENSION_INITIALIZATION_SCENE,
                                                  .initialize = initialize,
                                                  .deinitialize = deinitialize};
    return gd_connect(find, library);
}
