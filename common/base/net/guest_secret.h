// A daemon cannot tell one container from another, or one anonymous TCP caller from the next. So
// each client sends a secret, and the callers that send the same one are one guest.
#pragma once

namespace cubind {

// The gRPC metadata that carries the secret.
inline constexpr char kGuestSecretMetadata[] = "cubind-guest-secret";

// Names a secret that several containers share on purpose.
inline constexpr char kGuestSecretVariable[] = "CUBIND_GUEST_SECRET";

}  // namespace cubind
