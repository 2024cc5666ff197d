#pragma once
// NVRTC has printf built in. Device code has no other part of this header.
#include "stddef.h"
