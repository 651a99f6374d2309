<?xml version="1.0"?>
<!--
  An autoland for the built-in trainer: localiser, glide slope, flare, de-crab and roll-out.

  Trim the aircraft on the approach, and then set autoland/engage to 1. The autoland's commands are
  added to the trim. The runway points north. Its place is given from where the flight starts, and
  the guidance has no errors. The gains are a conservative first guess: autoland.toml tunes them.
-->
<autopilot name="autoland">
  <property value="0"> autoland/engage </property>
  <property value="3000"> runway/threshold-north-ft </property>
  <property value="0"> runway/centre-line-east-ft </property>
  <property value="65"> autoland/approach-speed-kts </property>
  <property value="20"> autoland/flare-height-ft </property>
  <property value="8"> autoland/decrab-height-ft </property>
  <property value="0"> autoland/has-landed </property>

  <channel name="position">
    <summer name="runway/past-threshold-ft">
      <input> position/from-start-neu-n-ft </input>
      <input> -runway/threshold-north-ft </input>
    </summer>
    <summer name="runway/right-of-centre-ft">
      <input> position/from-start-neu-e-ft </input>
      <input> -runway/centre-line-east-ft </input>
    </summer>
    <summer name="runway/heading-error-deg">
      <input> attitude/psi-deg </input>
      <clipto type="cyclic"> <min> -180 </min> <max> 180 </max> </clipto>
    </summer>
    <!-- On the ground, the centre of gravity is 3.4 ft up. -->
    <summer name="runway/wheel-height-ft">
      <input> position/h-agl-ft </input>
      <bias> -3.4 </bias>
    </summer>
  </channel>

  <channel name="modes">
    <!-- It stays set after the first touch, so that a bounce doesn't restart the flare. -->
    <switch name="autoland/landing-latch">
      <default value="autoland/has-landed"/>
      <test value="1"> gear/wow == 1 </test>
      <output> autoland/has-landed </output>
    </switch>
    <!-- This follows the attitude until the autoland engages, so that it takes over smoothly. -->
    <switch name="autoland/approach-pitch-rad">
      <default value="attitude/theta-rad"/>
      <test value="autoland/approach-pitch-rad"> autoland/engage == 1 </test>
    </switch>
    <!-- The flare fades in, from 0 at its height to 1 on the runway. -->
    <fcs_function name="autoland/flare">
      <function>
        <difference>
          <v>1</v>
          <quotient> <p>runway/wheel-height-ft</p> <p>autoland/flare-height-ft</p> </quotient>
        </difference>
      </function>
      <clipto> <min> 0 </min> <max> 1 </max> </clipto>
    </fcs_function>
    <!-- The de-crab fades in too, and is complete at half of its height. -->
    <fcs_function name="autoland/decrab">
      <function>
        <product>
          <v>2</v>
          <difference>
            <v>1</v>
            <quotient> <p>runway/wheel-height-ft</p> <p>autoland/decrab-height-ft</p> </quotient>
          </difference>
        </product>
      </function>
      <clipto> <min> 0 </min> <max> 1 </max> </clipto>
    </fcs_function>
  </channel>

  <channel name="glide slope and flare" execute="autoland/engage">
    <!--
      The path is fixed over the ground, so the wind doesn't move the touch-down point. It falls
      at 3 degrees, rounds out from the threshold, and meets the runway 500 ft later at 1 degree.
    -->
    <fcs_function name="autoland/path-height-ft">
      <function>
        <table>
          <independentVar> runway/past-threshold-ft </independentVar>
          <tableData>
            -50000  2637.5
                 0    17.5
               100    12.6
               200     8.4
               300     4.9
               400     2.1
               500     0.0
              5000   -78.8
          </tableData>
        </table>
      </function>
    </fcs_function>
    <!-- The path's slope, times the ground speed, is the climb rate that follows it. -->
    <fcs_function name="autoland/path-climb-fps">
      <function>
        <product>
          <p>velocities/v-north-fps</p>
          <table>
            <independentVar> runway/past-threshold-ft </independentVar>
            <tableData>
                0  -0.0524
              500  -0.0175
            </tableData>
          </table>
        </product>
      </function>
    </fcs_function>
    <summer name="autoland/below-path-ft">
      <input> autoland/path-height-ft </input>
      <input> -runway/wheel-height-ft </input>
    </summer>
    <pure_gain name="autoland/path-correction">
      <input> autoland/below-path-ft </input>
      <gain> 0.15 </gain>
      <clipto> <min> -5 </min> <max> 5 </max> </clipto>
    </pure_gain>
    <summer name="autoland/climb-error">
      <input> autoland/path-climb-fps </input>
      <input> autoland/path-correction </input>
      <input> -velocities/h-dot-fps </input>
    </summer>
    <!-- Its output is a pitch attitude, in radians. -->
    <pid name="autoland/climb-pid">
      <input> autoland/climb-error </input>
      <kp> 0.008 </kp>
      <ki> 0.002 </ki>
      <trigger> autoland/has-landed </trigger>
      <clipto> <min> -0.15 </min> <max> 0.15 </max> </clipto>
    </pid>
    <!-- The nose rises ahead of any error, to round out and to make up for the falling speed. -->
    <pure_gain name="autoland/flare-pitch">
      <input> autoland/flare </input>
      <gain> 0.07 </gain>
    </pure_gain>
    <summer name="autoland/pitch-error">
      <input> autoland/climb-pid </input>
      <input> autoland/flare-pitch </input>
      <input> autoland/approach-pitch-rad </input>
      <input> -attitude/theta-rad </input>
    </summer>
    <pid name="autoland/pitch-pid">
      <input> autoland/pitch-error </input>
      <kp> 1.5 </kp>
    </pid>
    <pure_gain name="autoland/pitch-damper">
      <input> velocities/q-rad_sec </input>
      <gain> 0.4 </gain>
    </pure_gain>
    <!-- A positive elevator lowers the nose. -->
    <summer name="autoland/elevator-in-flight">
      <input> -autoland/pitch-pid </input>
      <input> autoland/pitch-damper </input>
      <clipto> <min> -0.7 </min> <max> 0.7 </max> </clipto>
    </summer>
    <!-- After touch-down, the nose wheel is lowered so that it can steer. -->
    <switch name="autoland/elevator">
      <default value="autoland/elevator-in-flight"/>
      <test value="0.1"> autoland/has-landed == 1 </test>
      <output> ap/elevator_cmd </output>
    </switch>
  </channel>

  <channel name="localiser" execute="autoland/engage">
    <!-- Steering the track, and not the heading, crabs the aircraft into any crosswind. -->
    <pure_gain name="autoland/drift-demand">
      <input> -runway/right-of-centre-ft </input>
      <gain> 0.12 </gain>
      <clipto> <min> -20 </min> <max> 20 </max> </clipto>
    </pure_gain>
    <summer name="autoland/drift-error">
      <input> autoland/drift-demand </input>
      <input> -velocities/v-east-fps </input>
    </summer>
    <pure_gain name="autoland/bank-demand">
      <input> autoland/drift-error </input>
      <gain> 0.015 </gain>
      <clipto> <min> -0.25 </min> <max> 0.25 </max> </clipto>
    </pure_gain>
    <switch name="autoland/bank-target">
      <default value="autoland/bank-demand"/>
      <test value="0"> autoland/has-landed == 1 </test>
    </switch>
    <summer name="autoland/bank-error">
      <input> autoland/bank-target </input>
      <input> -attitude/phi-rad </input>
    </summer>
    <pid name="autoland/bank-pid">
      <input> autoland/bank-error </input>
      <kp> 1.2 </kp>
      <clipto> <min> -0.8 </min> <max> 0.8 </max> </clipto>
      <output> ap/aileron_cmd </output>
    </pid>
  </channel>

  <channel name="de-crab" execute="autoland/engage">
    <!-- Just above the runway, the rudder lines the nose up. A positive rudder yaws it left. -->
    <pure_gain name="autoland/alignment">
      <input> runway/heading-error-deg </input>
      <gain> 0.15 </gain>
    </pure_gain>
    <pure_gain name="autoland/yaw-damper">
      <input> velocities/r-rad_sec </input>
      <gain> 1.5 </gain>
    </pure_gain>
    <fcs_function name="autoland/rudder">
      <function>
        <sum>
          <product> <p>autoland/decrab</p> <p>autoland/alignment</p> </product>
          <p>autoland/yaw-damper</p>
        </sum>
      </function>
      <clipto> <min> -1 </min> <max> 1 </max> </clipto>
      <output> ap/rudder_cmd </output>
    </fcs_function>
  </channel>

  <channel name="autothrottle" execute="autoland/engage">
    <summer name="autoland/speed-error">
      <input> autoland/approach-speed-kts </input>
      <input> -velocities/vc-kts </input>
    </summer>
    <pid name="autoland/speed-pid">
      <input> autoland/speed-error </input>
      <kp> 0.03 </kp>
      <ki> 0.002 </ki>
    </pid>
    <!-- In the flare it retards: it takes back its own command, and the trim's. -->
    <fcs_function name="autoland/throttle">
      <function>
        <difference>
          <p>autoland/speed-pid</p>
          <product>
            <max> <p>autoland/flare</p> <p>autoland/has-landed</p> </max>
            <sum> <p>autoland/speed-pid</p> <p>fcs/throttle-cmd-norm</p> </sum>
          </product>
        </difference>
      </function>
      <output> ap/throttle_cmd </output>
    </fcs_function>
  </channel>

  <channel name="roll-out" execute="autoland/engage">
    <!-- The nose wheel steers against the offset, the heading error and the yaw rate. -->
    <fcs_function name="autoland/steering">
      <function>
        <product>
          <p>autoland/has-landed</p>
          <sum>
            <product> <v>-0.01</v> <p>runway/right-of-centre-ft</p> </product>
            <product> <v>-0.05</v> <p>runway/heading-error-deg</p> </product>
            <product> <v>-0.5</v> <p>velocities/r-rad_sec</p> </product>
          </sum>
        </product>
      </function>
      <clipto> <min> -1 </min> <max> 1 </max> </clipto>
      <output> fcs/steer-cmd-norm </output>
    </fcs_function>
    <!-- The brakes come on over two seconds, to half of their full force. -->
    <pure_gain name="autoland/brake-demand">
      <input> autoland/has-landed </input>
      <gain> 0.5 </gain>
    </pure_gain>
    <actuator name="autoland/brakes">
      <input> autoland/brake-demand </input>
      <rate_limit> 0.25 </rate_limit>
      <output> fcs/left-brake-cmd-norm </output>
      <output> fcs/right-brake-cmd-norm </output>
    </actuator>
  </channel>
</autopilot>
