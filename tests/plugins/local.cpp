// A plugin, opened RTLD_LOCAL, whose lookups depend on dlsym knowing who is asking.
#include <dlfcn.h>

extern "C" {
int plugin_marker() { return 1; }
int finds_itself_by_default() { return dlsym(RTLD_DEFAULT, "plugin_marker") != nullptr ? 1 : 0; }
int finds_itself_next() { return dlsym(RTLD_NEXT, "plugin_marker") != nullptr ? 1 : 0; }
}
