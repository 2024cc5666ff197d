// Times calls to the daemon at CUBIND_ADDRESS, and prints microseconds.
//
//   cubind-latency call COUNT METHOD    the median gRPC C++ call with an empty message
//   cubind-latency hit COUNT FILE       the median hit through the C++ client
//   cubind-latency first FILE...        the first hit of each, in a client that is connected
//
// A FILE holds a program's name, its source and its options, each ended by a NUL.
#include <cubind/client.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <iostream>
#include <stdexcept>

namespace {

double Microseconds(const std::function<void()>& call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

double MedianMicroseconds(int count, const std::function<void()>& call) {
  call();
  std::vector<double> times(count);
  for (double& time : times) time = Microseconds(call);
  std::sort(times.begin(), times.end());
  return times.at(count / 2);
}

cubind::Request ReadRequest(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  cubind::Request request;
  request.verbatim = true;
  std::getline(file, request.name, '\0');
  if (!std::getline(file, request.source, '\0')) throw std::runtime_error("cannot read " + path);
  for (std::string option; std::getline(file, option, '\0');) request.options.push_back(option);
  return request;
}

void Hit(const cubind::Client& client, const cubind::Request& request) {
  const cubind::Result result = client.Compile(request);
  if (!result) throw std::runtime_error(result.error->message);
  if (result.cache != cubind::Cache::kMemory || result.image.empty()) {
    throw std::runtime_error(request.name + " was not a hit in memory");
  }
}

double TimeEmptyCalls(int count, const std::string& method) {
  const char* address = std::getenv("CUBIND_ADDRESS");
  if (address == nullptr) throw std::runtime_error("CUBIND_ADDRESS is not set");
  grpc::GenericStub stub(grpc::CreateChannel(address, grpc::InsecureChannelCredentials()));
  grpc::CompletionQueue queue;
  const grpc::Slice nothing;
  const grpc::ByteBuffer empty(&nothing, 1);
  return MedianMicroseconds(count, [&] {
    grpc::ClientContext context;
    grpc::ByteBuffer reply;
    grpc::Status status;
    const auto call = stub.PrepareUnaryCall(&context, method, empty, &queue);
    call->StartCall();
    call->Finish(&reply, &status, &status);
    void* tag = nullptr;
    bool ok = false;
    if (!queue.Next(&tag, &ok) || !status.ok()) throw std::runtime_error(status.error_message());
  });
}

void TimeFirstHits(const std::vector<std::string>& paths) {
  const cubind::Client client;
  cubind::Request connecting;
  connecting.verbatim = true;
  if (!client.Compile(connecting)) throw std::runtime_error("cannot reach the daemon");
  for (const std::string& path : paths) {
    const cubind::Request request = ReadRequest(path);
    std::cout << Microseconds([&] { Hit(client, request); }) << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 3 && words[0] == "call") {
    std::cout << TimeEmptyCalls(std::stoi(words[1]), words[2]) << '\n';
  } else if (words.size() == 3 && words[0] == "hit") {
    const cubind::Client client;
    const cubind::Request request = ReadRequest(words[2]);
    std::cout << MedianMicroseconds(std::stoi(words[1]), [&] { Hit(client, request); }) << '\n';
  } else if (words.size() > 1 && words[0] == "first") {
    TimeFirstHits({words.begin() + 1, words.end()});
  } else {
    throw std::runtime_error("this program is for scripts/bench");
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "cubind-latency: " << error.what() << '\n';
  return 1;
}
