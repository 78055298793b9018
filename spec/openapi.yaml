openapi: 3.1.0
info:
  title: The wake protocol
  version: "0.2" # `go generate ./suite` copies it from the title of wake.md
  license: {name: MIT, identifier: MIT}
  description: |
    The routes of a hub. wake.md is the normative text. Extensions:

    - `x-profile`: the profile that adds the operation.
    - `x-since`: the version that adds the operation, where its profile is older.
    - `x-allowed`: who may call it on a hub with `capabilities`. `subscriber` is any subscriber key, `owner` the
      key that made the subscription, and `subscription` the subscription's own token.
    - `x-requirement`, here and in the schemas: the requirement that a violation is reported under.
    - `x-codes`: the error codes that go with a status.
    - `x-omitempty`, in the schemas: a generated client leaves the member out, rather than send null, where it is unset.

    A body of `*/*` is free, since a proxy may answer in the hub's place. Beside the statuses listed, a URL that
    no client would make (`%00`) may get 400 and a wrong method 404 or 405, where the body of the 400 and the 405 is free.
    Unknown query parameters are ignored, and a route that takes no body may ignore one.
servers:
  - url: '{hub}'
    description: A hub's base URL, which may have a path prefix.
    variables:
      hub: {default: 'http://127.0.0.1:7777'}
security:
  - bearer: []
  - {}
paths:
  /info:
    get:
      operationId: getInfo
      summary: Describe the hub
      x-profile: core
      x-allowed: [anyone]
      security: []
      responses:
        '200':
          description: The hub
          content:
            application/json:
              schema: {$ref: schemas/info.json}
              example: {spec: "0.1", implementation: {name: example-hub, version: 1.4.0}, profiles: [core], limits: {max_event_bytes: 65536, max_wait_s: 55}}
        '401':
          description: A core hub that does not offer this route to everyone
        '403':
          description: Likewise
        '404':
          description: A core hub that does not offer this route
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
  /events:
    post:
      operationId: emit
      summary: Append an event
      x-profile: core
      x-allowed: [operator, emitter]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: schemas/new-event.json}
            example: {type: task.created, data: {title: hello}}
      responses:
        '200':
          description: A repeat; the first answer again
          content:
            application/json:
              schema: {$ref: schemas/receipt.json}
              example: {id: "42", seq: 17}
        '201':
          description: Appended
          content:
            application/json:
              schema: {$ref: schemas/receipt.json}
              example: {id: "42", seq: 17}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
    get:
      operationId: readLog
      summary: Read the log
      x-profile: core
      x-allowed: [operator]
      parameters:
        - $ref: '#/components/parameters/After'
        - $ref: '#/components/parameters/Types'
        - $ref: '#/components/parameters/Limit'
      responses:
        '200': {$ref: '#/components/responses/Page'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '410': {$ref: '#/components/responses/Expired'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
  /subscriptions:
    post:
      operationId: createSubscription
      summary: Create a subscription
      x-profile: core
      x-allowed: [operator, subscriber]
      requestBody:
        description: A hub may read an empty body as {}.
        content:
          application/json:
            schema: {$ref: schemas/new-subscription.json}
            example: {filter: {types: [task.*]}, from: head}
      responses:
        '200': {$ref: '#/components/responses/Subscription'}
        '201': {$ref: '#/components/responses/Subscription'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '409': {$ref: '#/components/responses/Conflict'}
        '410': {$ref: '#/components/responses/Expired'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
    get:
      operationId: listSubscriptions
      summary: List subscriptions
      x-profile: core
      x-allowed: [operator, subscriber]
      parameters:
        - name: name
          in: query
          description: With `recovery`, list only the subscriptions of this name.
          x-requirement: name-lookup
          allowEmptyValue: true
          schema: {type: string}
          example: triage
      responses:
        '200':
          description: A page of subscriptions
          headers:
            Link: {$ref: '#/components/headers/Link'}
          content:
            application/json:
              schema: {$ref: schemas/subscriptions.json}
              example: [{id: sub_7f3a, filter: {types: [task.*]}, cursor: "16", pending: 1}]
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
  /subscriptions/{id}:
    parameters:
      - $ref: '#/components/parameters/Id'
    get:
      operationId: getSubscription
      summary: Look at a subscription without waking it
      x-profile: core
      x-allowed: [operator, owner, subscription]
      responses:
        '200': {$ref: '#/components/responses/Subscription'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
    patch:
      operationId: patchSubscription
      summary: Change limits or delivery
      x-profile: economics
      x-allowed: [operator, owner]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: schemas/subscription-patch.json}
            example: {min_interval_s: 60}
      responses:
        '200': {$ref: '#/components/responses/Subscription'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
    delete:
      operationId: deleteSubscription
      summary: Delete a subscription
      x-profile: core
      x-allowed: [operator, owner]
      responses:
        '204':
          description: Deleted
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
  /subscriptions/{id}/events:
    parameters:
      - $ref: '#/components/parameters/Id'
    get:
      operationId: readSubscription
      summary: Read pending events
      x-profile: core
      x-allowed: [operator, owner, subscription]
      parameters:
        - $ref: '#/components/parameters/After'
        - $ref: '#/components/parameters/Limit'
      responses:
        '200': {$ref: '#/components/responses/Page'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
  /subscriptions/{id}/wait:
    parameters:
      - $ref: '#/components/parameters/Id'
    get:
      operationId: wait
      summary: Wait for a wake
      x-profile: core
      x-allowed: [operator, owner, subscription]
      parameters:
        - $ref: '#/components/parameters/Timeout'
      responses:
        '200':
          description: A wake
          content:
            application/json:
              schema: {$ref: schemas/ping.json}
              example: {hub: "https://hub.example", subscription: sub_7f3a, cursor: "16", pending: 1, wake: wk_51c0}
        '204':
          description: No wake was due before the timeout
          headers:
            Wake-State: {$ref: '#/components/headers/Wake-State'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
  /subscriptions/{id}/ack:
    parameters:
      - $ref: '#/components/parameters/Id'
    post:
      operationId: ack
      summary: Move the cursor
      x-profile: core
      x-allowed: [operator, owner, subscription]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: schemas/ack.json}
            example: {cursor: "17"}
      responses:
        '200': {$ref: '#/components/responses/Subscription'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
  /subscriptions/{id}/renew:
    parameters:
      - $ref: '#/components/parameters/Id'
    post:
      operationId: renew
      summary: Renew a wake's lease
      x-profile: economics
      x-allowed: [operator, owner, subscription]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: schemas/lease.json}
            example: {wake: wk_51c0}
      responses:
        '204':
          description: Renewed
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
  /subscriptions/{id}/release:
    parameters:
      - $ref: '#/components/parameters/Id'
    post:
      operationId: release
      summary: End a wake's lease
      x-profile: economics
      x-allowed: [operator, owner, subscription]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: schemas/lease.json}
            example: {wake: wk_51c0}
      responses:
        '204':
          description: Released
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
  /subscriptions/{id}/resume:
    parameters:
      - $ref: '#/components/parameters/Id'
    post:
      operationId: resume
      summary: Unpark a subscription
      x-profile: economics
      x-allowed: [operator, owner]
      responses:
        '200': {$ref: '#/components/responses/Subscription'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
  /subscriptions/{id}/skip:
    parameters:
      - $ref: '#/components/parameters/Id'
    post:
      operationId: skip
      summary: Pass over the oldest pending event
      x-profile: economics
      x-allowed: [operator, owner]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: schemas/skip.json}
            example: {cursor: "17", reason: crashes the parser}
      responses:
        '200': {$ref: '#/components/responses/Subscription'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
  /subscriptions/{id}/dead-letters:
    parameters:
      - $ref: '#/components/parameters/Id'
    get:
      operationId: listDeadLetters
      summary: List skipped events
      x-profile: economics
      x-allowed: [operator, owner, subscription]
      responses:
        '200':
          description: A page of dead letters, oldest first
          headers:
            Link: {$ref: '#/components/headers/Link'}
          content:
            application/json:
              schema: {$ref: schemas/dead-letters.json}
              example:
                dead_letters:
                  - event: {specversion: "1.0", id: "42", source: tracker, type: task.created, time: "2026-01-05T09:30:00Z", seq: 17}
                    reason: crashes the parser
                    skipped_at: "2026-01-05T10:05:00Z"
                    by: operator
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
    delete:
      operationId: resolveDeadLetter
      summary: Take a dead letter off the list
      x-profile: recovery
      x-allowed: [operator, owner]
      parameters:
        - name: cursor
          in: query
          required: true
          description: The `seq` of the dead letter's event.
          x-requirement: cursor-malformed
          schema: {type: string, pattern: '^[!-~]{1,256}$'}
          example: "17"
      responses:
        '204':
          description: It is not on the list
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
  /subscriptions/{id}/pause:
    parameters:
      - $ref: '#/components/parameters/Id'
    post:
      operationId: pause
      summary: Park a subscription until it is resumed
      x-profile: recovery
      x-allowed: [operator, owner]
      responses:
        '200': {$ref: '#/components/responses/Subscription'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
  /subscriptions/{id}/history:
    parameters:
      - $ref: '#/components/parameters/Id'
    get:
      operationId: readHistory
      summary: List what happened to a subscription
      x-profile: history
      x-allowed: [operator, owner, subscription]
      responses:
        '200':
          description: A page of entries, newest first
          headers:
            Link: {$ref: '#/components/headers/Link'}
          content:
            application/json:
              schema: {$ref: schemas/history.json}
              example:
                entries:
                  - {at: "2026-01-05T09:30:09Z", kind: ack, by: subscription, from: "16", to: "17"}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
  /subscriptions/{id}/outcome:
    parameters:
      - $ref: '#/components/parameters/Id'
    post:
      operationId: reportOutcome
      summary: Say how the run for a wake ended
      x-profile: history
      x-allowed: [operator, owner, subscription]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: schemas/outcome.json}
            example: {wake: wk_51c0, status: done, cost_usd: 0.04}
      responses:
        '204':
          description: The wake has an outcome
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
  /subscriptions/{id}/token:
    parameters:
      - $ref: '#/components/parameters/Id'
    post:
      operationId: rotateToken
      summary: Replace a subscription's token
      x-profile: capabilities
      x-allowed: [operator, owner]
      responses:
        '200':
          description: The new token
          content:
            application/json:
              schema: {$ref: schemas/token.json}
              example: {token: example-token-not-a-real-one}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
  /keys:
    post:
      operationId: createKey
      summary: Create a key
      x-profile: capabilities
      x-allowed: [operator]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: schemas/new-key.json}
            example: {role: emitter, source: github}
      responses:
        '201':
          description: The key, with its token
          content:
            application/json:
              schema: {$ref: schemas/key.json}
              example: {id: key_9b2e, role: emitter, source: github, token: example-token-not-a-real-one}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
    get:
      operationId: listKeys
      summary: List keys
      x-profile: capabilities
      x-allowed: [operator]
      responses:
        '200':
          description: A page of keys, without tokens
          headers:
            Link: {$ref: '#/components/headers/Link'}
          content:
            application/json:
              schema: {$ref: schemas/keys.json}
              example: [{id: key_9b2e, role: emitter, source: github}]
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
  /keys/{id}:
    parameters:
      - $ref: '#/components/parameters/Id'
    delete:
      operationId: deleteKey
      summary: Revoke a key
      x-profile: capabilities
      x-allowed: [operator]
      responses:
        '204':
          description: Revoked
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
  /_test/clock:
    post:
      operationId: advanceClock
      summary: Move the test clock, where /info offers it
      x-profile: core
      x-allowed: [operator]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: schemas/clock.json}
            example: {advance_s: 604800}
      responses:
        '204':
          description: Moved
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '414': {$ref: '#/components/responses/HeadTooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '431': {$ref: '#/components/responses/HeadTooLarge'}
        '502': {$ref: '#/components/responses/NoAnswer'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '504': {$ref: '#/components/responses/NoAnswer'}
        '507': {$ref: '#/components/responses/Full'}
webhooks:
  ping:
    post:
      operationId: push
      summary: A wake of a push subscription, signed as Standard Webhooks v1 defines
      x-profile: push
      security: []
      parameters:
        - {name: webhook-id, in: header, required: true, schema: {type: string}}
        - {name: webhook-timestamp, in: header, required: true, schema: {type: integer}}
        - {name: webhook-signature, in: header, required: true, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: schemas/ping.json}
            example: {hub: "https://hub.example", subscription: sub_7f3a, cursor: "16", pending: 1, wake: wk_51c0}
      responses:
        2XX: {description: Accepted}
        '410': {description: The receiver is gone; the hub parks the subscription}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
  parameters:
    Id:
      name: id
      in: path
      required: true
      schema: {type: string}
    After:
      name: after
      in: query
      description: Read strictly after this cursor.
      x-requirement: cursor-malformed
      schema: {type: string, pattern: '^[!-~]{1,256}$'}
      example: "16"
    Types:
      name: types
      in: query
      description: Patterns, separated by commas.
      x-requirement: log-types
      allowEmptyValue: true
      schema: {type: string}
      example: task.created,build.*
    Limit:
      name: limit
      in: query
      description: The most events to return.
      x-requirement: limit-invalid
      schema: {type: integer, minimum: 1, maximum: 1000}
      example: 100
    Timeout:
      name: timeout
      in: query
      description: Seconds to wait; 0 does not wait.
      x-requirement: wait-timeout-invalid
      schema: {type: string, pattern: '^[0-9]+(\.[0-9]+)?s?$'}
      example: "55"
  headers:
    Link:
      description: The next page, with rel="next".
      schema: {type: string}
    Wake-State:
      description: Set while the subscription is parked.
      x-requirement: park-wait
      schema: {type: string, enum: [parked]}
    WWW-Authenticate:
      description: The Bearer scheme.
      schema: {type: string}
    Retry-After:
      description: Seconds, or an HTTP date. It may be absent.
      schema: {type: string}
  responses:
    Page:
      description: A page of events
      content:
        application/json:
          schema: {$ref: schemas/page.json}
          example:
            events: [{specversion: "1.0", id: "42", source: tracker, type: task.created, time: "2026-01-05T09:30:00Z", seq: 17}]
            cursor: "17"
            has_more: false
    Subscription:
      description: The subscription
      content:
        application/json:
          schema: {$ref: schemas/subscription.json}
          example: {id: sub_7f3a, filter: {types: [task.*]}, cursor: "16", pending: 1}
    BadRequest:
      description: Malformed, unknown or out of range
      x-codes: [invalid_request, invalid_cursor, verification_failed]
      content:
        application/json:
          schema: {$ref: schemas/error.json}
          example: {error: type is required, code: invalid_request}
    Unauthorized:
      description: No token, or an unknown one
      x-codes: [unauthorized]
      headers:
        WWW-Authenticate: {$ref: '#/components/headers/WWW-Authenticate'}
      content:
        application/json:
          schema: {$ref: schemas/error.json}
          example: {error: a token is required, code: unauthorized}
    Forbidden:
      description: Not allowed
      x-codes: [forbidden]
      content:
        application/json:
          schema: {$ref: schemas/error.json}
          example: {error: this token may not do that, code: forbidden}
    NotFound:
      description: No such thing
      x-codes: [not_found]
      content:
        application/json:
          schema: {$ref: schemas/error.json}
          example: {error: no such subscription, code: not_found}
    Conflict:
      description: At odds with the hub's state
      x-codes: [id_conflict, not_delivered, not_blocking, name_conflict, lease_lost]
      content:
        application/json:
          schema: {$ref: schemas/error.json}
          example: {error: that id belongs to another event, code: id_conflict}
    Expired:
      description: The events after the cursor were dropped
      x-codes: [cursor_expired]
      content:
        application/json:
          schema: {$ref: schemas/error.json}
          example: {error: those events were dropped, code: cursor_expired, oldest: "900"}
    TooLarge:
      description: Over the hub's limit
      x-codes: [too_large]
      content:
        application/json:
          schema: {$ref: schemas/error.json}
          example: {error: the body is over 65536 bytes, code: too_large}
        '*/*': {}
    HeadTooLarge:
      description: The URL or the headers are over a limit
    RateLimited:
      description: Too many requests
      x-codes: [rate_limited]
      headers:
        Retry-After: {$ref: '#/components/headers/Retry-After'}
      content:
        application/json:
          schema: {$ref: schemas/error.json}
          example: {error: slow down, code: rate_limited}
        '*/*': {}
    NoAnswer:
      description: A proxy got no answer from the hub; a write may have taken effect
    Unavailable:
      description: Try again later; a write may have taken effect
      headers:
        Retry-After: {$ref: '#/components/headers/Retry-After'}
    Full:
      description: No room
      x-codes: [log_full]
      content:
        application/json:
          schema: {$ref: schemas/error.json}
          example: {error: the log is full, code: log_full}
