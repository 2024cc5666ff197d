// Uses and misuses NVRTC, and prints everything that it answers. It runs in a folder that holds
// include/on_disk.h.
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define SHOW(call) printf("%s = %d\n", #call, (int)(call))
#define SHOW_OUTPUT(kind) ShowOutput(#kind, program, nvrtcGet##kind##Size, nvrtcGet##kind)

static void ShowOutput(const char* kind, nvrtcProgram program,
                       nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                       nvrtcResult (*get)(nvrtcProgram, char*)) {
  size_t size = 0;
  const nvrtcResult sized = get_size(program, &size);
  // One byte more, which must stay as it is.
  char* bytes = malloc(size + 1);
  memset(bytes, '~', size + 1);
  const nvrtcResult got = get(program, bytes);
  // LTO-IR differs from run to run, in all but its magic number.
  if (strcmp(kind, "LTOIR") == 0 && size > 4) size = 3;
  printf("%s: %d %d %d %zu ", kind, sized, got, get_size(program, NULL), size);
  for (size_t i = 0; i <= size; ++i) {
    const unsigned char byte = bytes[i];
    printf((byte >= ' ' && byte <= '~') || byte == '\n' ? "%c" : "\\%x", byte);
  }
  puts("");
  free(bytes);
}

static void ShowState(nvrtcProgram program) {
  SHOW_OUTPUT(ProgramLog);
  SHOW_OUTPUT(PTX);
  SHOW_OUTPUT(CUBIN);
  SHOW_OUTPUT(LTOIR);
  SHOW_OUTPUT(OptiXIR);
  const char* const expressions[] = {"go<int>", "go<char>", NULL};
  for (int i = 0; i < COUNT(expressions); ++i) {
    const char* lowered = "unset";
    SHOW(nvrtcGetLoweredName(program, expressions[i], &lowered));
    puts(lowered == NULL ? "null" : lowered);
  }
  SHOW(nvrtcGetLoweredName(program, "go<int>", NULL));
}

static int Answer(void* payload, void* reserved) { return reserved == NULL && *(int*)payload; }

struct Case {
  const char* title;
  const char* name;
  const char* source;
  const char* options[4];
  // 1 for a flow callback that lets the compile run, 2 for one that cancels it.
  int callback;
  // Whether it is compiled a second time, without options.
  int again;
};

#define KERNEL(body) "template <class T> __global__ void go(T* out) { " body " }\n"
#define INCLUDES "#include \"memory.h\"\n#include <on_disk.h>\n"

static const struct Case kCases[] = {
    {"sass", "a.cu", INCLUDES KERNEL("*out = ONE + TWO;"), {"-arch=sm_80", "-I", "include"}, 0, 1},
    {"named as by CuPy", "/absent/0123456789abcdef0123456789abcdef01234567.cubin.cu",
     KERNEL("int unused; *out = 2;")},
    {"ptx with a warning", "src/a b.cu", KERNEL("int unused; *out = 1;"), {"-arch=compute_80"}},
    {"no name or options", NULL, KERNEL("int unused;")},
    {"lto", "a.cu", KERNEL("*out = 3;"), {"-arch=compute_80", "-dlto"}, 0, 1},
    {"callback", "a.cu", KERNEL("*out = 4;"), {"-arch=sm_80"}, 1},
    {"error", "", KERNEL("*out = missing; // \xe9")},
    {"error in a header", "a.cu", INCLUDES KERNEL(""), {"-Iinclude", "-DBROKEN"}},
    {"absent header", "a.cu", "#include <absent.h>\n" KERNEL("")},
    {"wrong name expression", "a.cu", "__global__ void other() {}"},
    {"byte order mark", "a.cu", "\xef\xbb\xbf" KERNEL("")},
    {"ptxas error", "a.cu", KERNEL("asm(\"wrong;\");"), {"-arch=sm_80"}},
    {"unknown option", "a.cu", KERNEL(""), {"-O3"}, 0, 1},
    {"unknown arch", "a.cu", KERNEL(""), {"-arch=sm_20"}},
    {"wrong value", "a.cu", KERNEL(""), {"-std=c++98x"}},
    {"cancelled", "a.cu", KERNEL("*out = 5;"), {"-arch=sm_80"}, 2},
};

static void Run(const struct Case* test) {
  const char* const contents[] = {"#define ONE 1\n"};
  const char* const names[] = {"memory.h"};
  nvrtcProgram program = NULL;
  int cancel = test->callback == 2;
  int count = 0;
  while (test->options[count] != NULL) ++count;

  printf("== %s\n", test->title);
  SHOW(nvrtcCreateProgram(&program, test->source, test->name, 1, contents, names));
  SHOW(nvrtcAddNameExpression(program, "go<int>"));
  if (test->callback) SHOW(nvrtcSetFlowCallback(program, Answer, &cancel));
  ShowState(program);
  const nvrtcResult code = nvrtcCompileProgram(program, count, test->options);
  printf("compiled: %s\n", nvrtcGetErrorString(code));
  ShowState(program);
  SHOW(nvrtcGetPCHCreateStatus(program));
  SHOW(nvrtcAddNameExpression(program, "go<float>"));
  SHOW(nvrtcAddNameExpression(program, NULL));
  if (test->again) {
    SHOW(nvrtcCompileProgram(program, 0, NULL));
    ShowState(program);
  }
  SHOW(nvrtcDestroyProgram(&program));
}

int main(void) {
  int major = 0;
  int minor = 0;
  SHOW(nvrtcVersion(&major, &minor));
  printf("version %d.%d\n", major, minor);
  for (int i = 0; i < COUNT(kCases); ++i) Run(&kCases[i]);

  nvrtcProgram program = NULL;
  SHOW(nvrtcCreateProgram(NULL, "", "a.cu", 0, NULL, NULL));
  SHOW(nvrtcCreateProgram(&program, NULL, "a.cu", 0, NULL, NULL));
  SHOW(nvrtcCreateProgram(&program, "", "a.cu", 1, NULL, NULL));
  SHOW(nvrtcCompileProgram(NULL, 0, NULL));
  SHOW(nvrtcDestroyProgram(NULL));
  ShowState(NULL);
  return fflush(stdout);
}
