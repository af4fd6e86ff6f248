// The engine's life. Its other methods are in the files named after their work.

#include "server/engine/engine.h"

#include "server/commit/system.h"

namespace deltaq::server {

absl::StatusOr<std::shared_ptr<Engine>> Engine::Load(Environment environment,
                                                     const std::string& name) {
  DQ_ASSIGN(auto system, System::Load(std::move(environment), name));
  return std::make_shared<Engine>(std::move(system));
}

Engine::Engine(std::shared_ptr<System> system) : system_(std::move(system)) {}

Engine::~Engine() { Close(); }

bool Engine::closed() const { return system_->store().closed(); }

void Engine::Close() { system_->Close(); }

std::shared_ptr<void> Engine::Watch(const std::string& subscription,
                                    std::function<void()> wake) {
  return system_->Watch(subscription, std::move(wake));
}

}  // namespace deltaq::server
