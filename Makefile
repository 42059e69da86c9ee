SERVICES := go run ./internal/servers/services

.PHONY: services services-down

services: ## Install and start the servers; write .services/env
	@$(SERVICES) up

services-down: ## Stop the servers and delete their data
	@$(SERVICES) down
