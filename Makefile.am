# One Makefile for the tree: each folder adds its own targets in a module.am.
ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -I$(top_srcdir)/core/include -I$(top_srcdir)/onnx/include
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden $(SYSTEM_CFLAGS) $(GRAFT_WARNINGS)

# In the build tree, libgraft finds the plugins in core/.libs/graft, as it does in lib/graft
# once installed.
if OS_WINDOWS
plugindir = $(bindir)/graft
else
plugindir = $(libdir)/graft
endif
plugin_flags = -module -avoid-version -shared -no-undefined
# A game ships libgraft's dependencies beside it. The game's own search path does not serve for
# these, since the loader applies a RUNPATH only to the direct dependencies of its file.
beside_itself = -Wl,-rpath,'$$ORIGIN'
# Without -rpath, libtool would not make a shared object of a plugin that is not installed.
test_plugin_flags = $(plugin_flags) -rpath $(plugindir)

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
lib_LTLIBRARIES =
plugin_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
check_DATA =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =

# $(call relative_path,FROM,TO) leads from one folder to another.
relative_path = $(shell realpath -ms --relative-to='$1' '$2')

test_flags = $(CHECK_CFLAGS) $(test_posix_flags) -DPLUGIN_SUFFIX='"$(PLUGIN_SUFFIX)"' \
    -DSOURCE_DIR='"$(abs_top_srcdir)"' -DBUILD_DIR='"$(abs_top_builddir)"'
test_includes = $(AM_CPPFLAGS) -I$(top_srcdir)/tests $(test_flags)

all-local: $(plugin_LTLIBRARIES)
	@$(MKDIR_P) core/.libs/graft
	@for la in $(plugin_LTLIBRARIES); do \
	    so=$$(basename $$la .la)$(PLUGIN_SUFFIX); \
	    ln -sf ../../../$$(dirname $$la)/.libs/$$so core/.libs/graft/$$so; \
	done

include core/module.am
include ops/module.am
include plugins/common/module.am
include plugins/cpu_ref/module.am
include plugins/cpu_simd/module.am
include plugins/vulkan/module.am
include plugins/cuda_common/module.am
include plugins/cuda_native/module.am
include plugins/cudnn/module.am
include onnx/module.am
include tools/conform/module.am
include tools/module.am
include graphs/module.am
include examples/module.am
include examples/plugin/module.am
include bindings/godot/module.am
include bindings/python/module.am
include bench/module.am
include packaging/module.am
include tests/module.am

# Everything that `make check` builds, without running it.
.PHONY: test-programs fuzzers support.md support-page check-support-page
test-programs: all $(check_LTLIBRARIES) $(check_PROGRAMS) $(check_DATA)
