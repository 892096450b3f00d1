// Package chaos has only tests, which run real jobs under rankrun while ranks are
// killed, links are cut, and the collector never rests.
//
//	go test ./internal/test/chaos -run RandomKills -v -kills 200
//	go test ./internal/test/chaos -run Soak -v -soak 10m -timeout 15m
//	go test ./internal/test/chaos -run CutLink -v -tags netns    # as root, with ip and nft
package chaos
