// A module that is linked with the driver, for a program to open.
int cuModuleLoadData(void** module, const void* image);

int Load(void** module, const void* image) { return cuModuleLoadData(module, image); }
