/* A thread compiles while a request to cancel it is pending, through NVRTC or, with -DLIBCUBIND,
   through the C API. The compile must succeed, and the thread must end at its own next
   cancellation point. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#ifdef LIBCUBIND
#include <cubind/cubind.h>

static int Compile(const char* source) {
  cubind_client* client = NULL;
  cubind_request* request = NULL;
  cubind_result* result = NULL;
  cubind_pending* pending = NULL;
  const int failed =
      cubind_client_create(NULL, &client) || cubind_request_create(&request) ||
      cubind_request_set_text(request, CUBIND_REQUEST_SOURCE, source, strlen(source)) ||
      cubind_request_set_text(request, CUBIND_REQUEST_ARCH, "sm_90", 5) ||
      cubind_compile(client, request, &result) || cubind_compile_async(client, request, &pending);
  cubind_pending_free(pending);
  cubind_result_free(result);
  cubind_request_free(request);
  cubind_client_free(client);
  return !failed;
}
#else
#include <nvrtc.h>

static int Compile(const char* source) {
  const char* option = "-arch=sm_90";
  nvrtcProgram program;
  return nvrtcCreateProgram(&program, source, "k.cu", 0, NULL, NULL) == NVRTC_SUCCESS &&
         nvrtcCompileProgram(program, 1, &option) == NVRTC_SUCCESS &&
         nvrtcDestroyProgram(&program) == NVRTC_SUCCESS;
}
#endif

static int compiled = 0;

static void* Run(void* source) {
  pthread_cancel(pthread_self());
  compiled = Compile(source);
  pthread_testcancel();
  return NULL;
}

int main(int argc, char** argv) {
  pthread_t thread;
  void* result = NULL;
  if (argc != 2 || pthread_create(&thread, NULL, Run, argv[1]) != 0) return 2;
  pthread_join(thread, &result);
  printf("compiled %d, cancelled %d, again %d\n", compiled, result == PTHREAD_CANCELED,
         Compile(argv[1]));
  return 0;
}
